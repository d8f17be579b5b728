#include "podsim/sim/lowering/tf_interpreter/stated_costs.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"

namespace podsim {
namespace {

std::optional<KernelCost> CostInAttrs(const NodeAttrs& attrs) {
  if (attrs.Find("_cost_ns") == nullptr && attrs.Find("_cost_flops") == nullptr &&
      attrs.Find("_cost_bytes") == nullptr)
    return std::nullopt;
  const auto figure = [&](const char* name) {
    const double number = attrs.Number(name).value_or(0);
    Need(number >= 0, "its ", name, " is negative");
    return number;
  };
  KernelCost cost{figure("_cost_flops"), SaturatingRound(figure("_cost_bytes"))};
  if (attrs.Find("_cost_ns") != nullptr)
    cost.time = Duration(SaturatingRound(figure("_cost_ns") * 1000));
  return cost;
}

}  // namespace

std::optional<KernelCost> StatedCosts::Match(const std::string& key) {
  const auto found = costs_.find(key);
  if (found == costs_.end()) return std::nullopt;
  if (const absl::Status status = found->second.Validate(); !status.ok()) throw KernelError(status);
  matched_.insert(key);
  return found->second;
}

std::optional<KernelCost> StatedCosts::Find(const std::string& name, std::string_view op,
                                            const NodeAttrs& attrs) {
  const std::optional<KernelCost> own = CostInAttrs(attrs);
  if (costs_.empty()) return own;
  const std::optional<KernelCost> of_name = Match(name);
  const std::optional<KernelCost> of_op = Match(std::string(op));
  if (of_name) return of_name;
  return own ? own : of_op;
}

void StatedCosts::CheckAllMatched() const {
  for (const auto& [key, cost] : costs_) {
    if (matched_.contains(key)) continue;
    throw KernelError(Refuse(Reason::kInvalidGraph, "op_costs has the key ", Quoted(key),
                             ", which is the name or op of no kernel in this run.",
                             DidYouMean(key, {uncosted_.begin(), uncosted_.end()})));
  }
}

}  // namespace podsim
