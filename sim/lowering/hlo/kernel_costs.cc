#include "podsim/sim/lowering/hlo/kernel_costs.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/lowering/hlo/exchanges.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/in_place.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;

bool ReadsOnlyASlice(const FlowNode& op) {
  return (op.opcode == "slice" || op.opcode == "dynamic-slice" || op.opcode == "gather") &&
         !op.outputs.empty();
}

// The array that a kernel writes to make an output: the output itself, or the part that it updates.
int WrittenFor(absl::Span<const FlowNode> ops, int output) {
  int made = output;
  const FlowNode* maker = MakerOf(ops, made);
  if (maker == nullptr || !IsUpdate(*maker)) return output;
  return maker->inputs.at(maker->opcode == "scatter" ? 2 : 1);
}

// A slice reads, and an update writes, only its own part of a large array. So it goes back
// from the outputs, and counts how many elements of each array the later ops read.
int64_t TrafficOf(const Dataflow& flow, const FlowNode& node) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  const auto elements = [&](int value) { return flow.type(value).element_count(); };
  const auto bytes = [&](int value, int64_t count) {
    if (!IsInDeviceMemory(flow, value)) return int64_t{0};
    return count < elements(value) ? BytesOfElements(flow.values[value], count)
                                   : PaddedBytes(flow.values[value], /*assumes_tiles=*/false);
  };
  int64_t total = 0;
  absl::flat_hash_map<int, int64_t> read;
  for (const int output : node.outputs) {
    total = SaturatingAdd(total, bytes(output, elements(WrittenFor(ops, output))));
    read[output] = elements(output);
  }
  for (const FlowNode& op : std::views::reverse(ops)) {
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const int input = op.inputs[k];
      int64_t count = elements(input);
      if (k == 0 && ReadsOnlyASlice(op)) count = elements(op.outputs[0]);
      if (k == 0 && IsUpdate(op)) count = 0;
      if (IsCast(op) && count == elements(op.outputs[0])) count = read[op.outputs[0]];
      read[input] = SaturatingAdd(read[input], count);
    }
  }
  for (const int input : node.inputs) {
    total = SaturatingAdd(total, bytes(input, read[input]));
    // An array that is given twice is read once.
    read[input] = 0;
  }
  return total;
}

double WeightOf(const Dataflow& flow, const FlowRegion& region);

// A rough measure of work, in which a FLOP and a byte count the same.
double WeightOf(const Dataflow& flow, const FlowNode& node) {
  switch (node.kind) {
    case Kind::kOp:
    case Kind::kFusion: {
      const std::optional<KernelCost> cost = CostOf(flow, node);
      return cost ? cost->flops + static_cast<double>(cost->bytes) : 0;
    }
    case Kind::kCollective:
      return static_cast<double>(BytesOf(flow, node));
    case Kind::kLoop:
      return static_cast<double>(node.trip_count.value_or(1)) * WeightOf(flow, node.regions[1]);
    case Kind::kBranch: {
      double most = 0;
      for (const FlowRegion& branch : node.regions) most = std::max(most, WeightOf(flow, branch));
      return most;
    }
    case Kind::kSend:
    case Kind::kReceive:
    case Kind::kWait:
      break;
  }
  return 0;
}

double WeightOf(const Dataflow& flow, const FlowRegion& region) {
  double weight = 0;
  for (const FlowNode& node : region.nodes) weight += WeightOf(flow, node);
  return weight;
}

}  // namespace

bool IsHeavy(const FlowNode& node) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  return std::any_of(ops.begin(), ops.end(),
                     [](const FlowNode& op) { return op.primitive.is_heavy; });
}

std::optional<KernelCost> CostOf(const Dataflow& flow, const FlowNode& node) {
  if (!node.given_cost && (node.primitive.is_free || IsAlias(flow, node))) return std::nullopt;
  KernelCost cost{.bytes = node.primitive.bytes.value_or(TrafficOf(flow, node))};
  for (const FlowNode& op : OpsOf(node)) cost.flops += op.primitive.flops;
  if (!node.given_cost) return cost;
  cost.time = node.given_cost->time;
  if (node.given_cost->flops > 0) cost.flops = node.given_cost->flops;
  if (node.given_cost->bytes > 0) cost.bytes = node.given_cost->bytes;
  return cost;
}

std::optional<KernelCost> CostForModel(const Dataflow& flow, const FlowNode& node,
                                       const CostModel& model) {
  std::optional<KernelCost> cost = CostOf(flow, node);
  if (!cost || !model.reads_signatures()) return cost;
  const absl::Span<const FlowNode> ops = OpsOf(node);
  const auto* const heavy =
      std::ranges::find_if(ops, [](const FlowNode& op) { return op.primitive.is_heavy; });
  const FlowNode& main = heavy == ops.end() ? node : *heavy;
  const auto types_of = [&](const std::vector<int>& values) {
    Tensors types;
    for (const int value : values) {
      const DType dtype = flow.values[value].is_narrow ? DType::kBf16 : flow.type(value).dtype;
      types.push_back(Tensor::ShapeOnly(dtype, flow.type(value).dimensions).value_or(Tensor()));
    }
    return types;
  };
  const std::string_view name = main.hlo->target().empty() ? main.opcode : main.hlo->target();
  cost->signature = std::make_shared<const OpSignature>(
      OpSignature{std::string(name), types_of(main.inputs), types_of(main.outputs)});
  return cost;
}

int CostliestBranch(const Dataflow& flow, const FlowNode& branch) {
  std::vector<double> weights;
  for (const FlowRegion& region : branch.regions) weights.push_back(WeightOf(flow, region));
  return static_cast<int>(std::max_element(weights.begin(), weights.end()) - weights.begin());
}

}  // namespace podsim
