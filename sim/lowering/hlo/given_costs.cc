#include "podsim/sim/lowering/hlo/given_costs.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/hlo/footprint.h"

namespace podsim {
namespace {

// "splash_mha_fwd" for "splash_mha_fwd.12".
std::string_view WithoutNumber(std::string_view name) {
  const size_t dot = name.rfind('.');
  const bool is_numbered = dot != std::string_view::npos && ParseInt(name.substr(dot + 1));
  return is_numbered ? name.substr(0, dot) : name;
}

bool CrossesToHost(const Dataflow& flow, const FlowNode& op) {
  const auto is_on_host = [&](int value) {
    return flow.type(value).memory_space == kHostMemorySpace;
  };
  if (op.exchange != nullptr || op.primitive.is_free) return false;
  return std::ranges::any_of(op.inputs, is_on_host) || std::ranges::any_of(op.outputs, is_on_host);
}

// Why the device's own rates cannot time the kernel, or empty if they can.
std::string_view WhyOffDevice(const FlowNode& kernel) {
  for (const FlowNode& op : OpsOf(kernel)) {
    const bool does_work = !op.primitive.is_free && op.exchange == nullptr;
    if (op.runs_on_host && does_work) return "runs on the host";
    if (op.primitive.communicates) return "communicates with other devices";
  }
  return "";
}

// One target stands for every Pallas or Triton kernel, so these go by their own names.
std::string_view KindOf(const FlowNode& op) {
  const std::string_view target = op.hlo->target();
  const bool is_generic = target == "tpu_custom_call" || target.starts_with("mosaic_gpu") ||
                          target.find("triton") != std::string_view::npos;
  return target.empty() || is_generic ? WithoutNumber(op.hlo->name) : target;
}

void AddUncosted(const Dataflow& flow, const FlowRegion& region, std::set<std::string_view>& keys) {
  for (const FlowNode& node : region.nodes) {
    if (!node.is_op_or_fusion()) {
      for (const FlowRegion& inner : node.regions) AddUncosted(flow, inner, keys);
      continue;
    }
    if (node.given_cost) continue;
    for (const FlowNode& op : OpsOf(node)) {
      const bool is_unrouted = CrossesToHost(flow, op) && !node.host_transfer;
      if (op.primitive.is_uncosted || is_unrouted) keys.insert(KindOf(op));
    }
    if (!WhyOffDevice(node).empty()) keys.insert(KindOf(node));
  }
}

class CostApplier {
 public:
  CostApplier(const OpCosts& costs, Dataflow& flow) : costs_(costs), flow_(flow) {}

  absl::Status Run() {
    PODSIM_RETURN_IF_ERROR(Visit(flow_.main));
    for (const auto& [key, cost] : costs_) {
      if (keys_.contains(key)) continue;
      return Refuse(Reason::kInvalidProgram, "a cost is given for ", Quoted(key),
                    ", but no kernel has that name, target or opcode.",
                    DidYouMean(key, {keys_.begin(), keys_.end()}));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Visit(FlowRegion& region) {
    for (FlowNode& node : region.nodes) {
      if (node.is_op_or_fusion()) {
        PODSIM_RETURN_IF_ERROR(Apply(node));
        continue;
      }
      for (FlowRegion& inner : node.regions) PODSIM_RETURN_IF_ERROR(Visit(inner));
    }
    return absl::OkStatus();
  }

  void Match(const FlowNode& op, FlowNode& kernel) {
    if (costs_.empty()) return;
    for (const std::string_view key :
         {op.hlo->name, WithoutNumber(op.hlo->name), op.hlo->target(), op.opcode}) {
      keys_.insert(key);
      const auto given = costs_.find(std::string(key));
      if (given != costs_.end() && !kernel.given_cost) kernel.given_cost = given->second;
    }
  }

  // The cost of a heavy op within a fusion is that of the whole fusion.
  absl::Status Apply(FlowNode& kernel) {
    Match(kernel, kernel);
    for (const FlowNode& op : OpsOf(kernel)) {
      const bool is_uncosted = op.primitive.is_uncosted || CrossesToHost(flow_, op);
      if (is_uncosted || op.primitive.is_heavy) Match(op, kernel);
    }
    const std::string_view why = WhyOffDevice(kernel);
    if (why.empty()) return absl::OkStatus();
    if (kernel.given_cost && !kernel.given_cost->time) {
      return Refuse(Reason::kInvalidProgram, Quoted(kernel.hlo->name), " ", why,
                    ", so flops and bytes cannot time it\n  Give its cost as a \"time\".");
    }
    return absl::OkStatus();
  }

  const OpCosts& costs_;
  Dataflow& flow_;
  std::set<std::string_view> keys_;
};

}  // namespace

absl::Status ApplyGivenCosts(const OpCosts& costs, Dataflow& flow) {
  return CostApplier(costs, flow).Run();
}

std::vector<std::string> UncostedKernels(const Dataflow& flow) {
  std::set<std::string_view> keys;
  AddUncosted(flow, flow.main, keys);
  return {keys.begin(), keys.end()};
}

}  // namespace podsim
