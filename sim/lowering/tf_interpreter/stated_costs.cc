#include "podsim/sim/lowering/tf_interpreter/stated_costs.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

absl::StatusOr<std::optional<KernelCost>> CostInAttrs(const NodeAttrs& attrs) {
  constexpr double kPicosecondsInANanosecond = 1000;
  bool has_cost = false;
  for (const char* name : {"_cost_flops", "_cost_bytes", "_cost_ns"}) {
    if (attrs.Find(name) == nullptr) continue;
    has_cost = true;
    const bool is_valid = attrs.Number(name).value_or(0) >= 0;
    if (!is_valid) return Refuse(Reason::kInvalidTensor, "its ", name, " is negative");
  }
  if (!has_cost) return std::nullopt;
  const auto figure = [&](const char* name) { return attrs.Number(name).value_or(0); };
  KernelCost cost{figure("_cost_flops"), SaturatingRound(figure("_cost_bytes"))};
  if (attrs.Find("_cost_ns") != nullptr)
    cost.time = Duration(SaturatingRound(figure("_cost_ns") * kPicosecondsInANanosecond));
  return cost;
}

}  // namespace

absl::StatusOr<std::optional<KernelCost>> StatedCosts::Match(const std::string& key) {
  const auto found = costs_.find(key);
  if (found == costs_.end()) return std::nullopt;
  PODSIM_RETURN_IF_ERROR(found->second.Validate());
  matched_.insert(key);
  return found->second;
}

absl::StatusOr<std::optional<KernelCost>> StatedCosts::Find(const std::string& name,
                                                            std::string_view op,
                                                            const NodeAttrs& attrs) {
  PODSIM_ASSIGN_OR_RETURN(std::optional<KernelCost> own, CostInAttrs(attrs));
  if (costs_.empty()) return own;
  PODSIM_ASSIGN_OR_RETURN(std::optional<KernelCost> of_name, Match(name));
  PODSIM_ASSIGN_OR_RETURN(const std::optional<KernelCost> of_op, Match(std::string(op)));
  if (of_name) return of_name;
  return own ? own : of_op;
}

absl::Status StatedCosts::CheckAllMatched() const {
  for (const auto& [key, cost] : costs_) {
    if (matched_.contains(key)) continue;
    return Refuse(Reason::kInvalidGraph, "op_costs has the key ", Quoted(key),
                  ", which is the name or op of no kernel in this run.",
                  DidYouMean(key, {uncosted_.begin(), uncosted_.end()}));
  }
  return absl::OkStatus();
}

}  // namespace podsim
