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

// The keys that give a kernel its cost, the one that counts first. The cost of a heavy op within a
// fusion is that of the whole fusion.
std::vector<std::string_view> KeysOf(const Dataflow& flow, const FlowNode& kernel) {
  std::vector<std::string_view> keys;
  const auto add = [&](const FlowNode& op) {
    keys.insert(keys.end(),
                {op.hlo->name, WithoutNumber(op.hlo->name), op.hlo->target(), op.opcode});
  };
  add(kernel);
  for (const FlowNode& op : OpsOf(kernel)) {
    const bool is_uncosted = op.primitive.is_uncosted || CrossesToHost(flow, op);
    if (is_uncosted || op.primitive.is_heavy) add(op);
  }
  return keys;
}

void AddKeys(const Dataflow& flow, const FlowRegion& region, std::set<std::string_view>& keys) {
  for (const FlowNode& node : region.nodes) {
    if (node.is_op_or_fusion()) {
      for (const std::string_view key : KeysOf(flow, node)) keys.insert(key);
      continue;
    }
    for (const FlowRegion& inner : node.regions) AddKeys(flow, inner, keys);
  }
}

absl::Status ApplyToKernel(const OpCosts& costs, const Dataflow& flow, FlowNode& kernel) {
  for (const std::string_view key : KeysOf(flow, kernel)) {
    const auto given = costs.find(std::string(key));
    if (given != costs.end() && !kernel.given_cost) kernel.given_cost = given->second;
  }
  const std::string_view why = WhyOffDevice(kernel);
  if (why.empty() || !kernel.given_cost || kernel.given_cost->time) return absl::OkStatus();
  return Refuse(Reason::kInvalidProgram, Quoted(kernel.hlo->name), " ", why,
                ", so flops and bytes cannot time it\n  Give its cost as a \"time\".");
}

absl::Status ApplyToRegion(const OpCosts& costs, const Dataflow& flow, FlowRegion& region) {
  for (FlowNode& node : region.nodes) {
    if (node.is_op_or_fusion()) {
      PODSIM_RETURN_IF_ERROR(ApplyToKernel(costs, flow, node));
      continue;
    }
    for (FlowRegion& inner : node.regions)
      PODSIM_RETURN_IF_ERROR(ApplyToRegion(costs, flow, inner));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyGivenCosts(const OpCosts& costs, Dataflow& flow) {
  if (costs.empty()) return absl::OkStatus();
  PODSIM_RETURN_IF_ERROR(ApplyToRegion(costs, flow, flow.main));
  std::set<std::string_view> keys;
  AddKeys(flow, flow.main, keys);
  for (const auto& [key, cost] : costs) {
    if (keys.contains(key)) continue;
    return Refuse(Reason::kInvalidProgram, "a cost is given for ", Quoted(key),
                  ", but no kernel has that name, target or opcode.",
                  DidYouMean(key, {keys.begin(), keys.end()}));
  }
  return absl::OkStatus();
}

OpCosts CostsThatApply(OpCosts costs, const Dataflow& flow) {
  std::set<std::string_view> keys;
  if (!costs.empty()) AddKeys(flow, flow.main, keys);
  std::erase_if(costs, [&](const auto& entry) { return !keys.contains(entry.first); });
  return costs;
}

std::vector<std::string> UncostedKernels(const Dataflow& flow) {
  std::set<std::string_view> keys;
  AddUncosted(flow, flow.main, keys);
  return {keys.begin(), keys.end()};
}

}  // namespace podsim
