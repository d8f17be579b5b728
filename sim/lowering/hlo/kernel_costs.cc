#include "podsim/sim/lowering/hlo/kernel_costs.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/hlo/syntax/attributes.h"
#include "podsim/sim/lowering/hlo/exchanges.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/in_place.h"
#include "podsim/sim/lowering/hlo/op_costs.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/products.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;

bool ReadsOnlyASlice(const FlowNode& op) {
  return IsSlice(op) || (op.opcode == "gather" && !op.outputs.empty());
}

// The array that a kernel writes to make an output: the output itself, or the part that it updates.
int WrittenFor(absl::Span<const FlowNode> ops, int output) {
  int made = output;
  const FlowNode* maker = MakerOf(ops, made);
  if (maker == nullptr || !IsUpdate(*maker)) return output;
  return maker->inputs.at(maker->opcode == "scatter" ? 2 : 1);
}

// A GPU's loop fusion writes its result in order. If it transposes the minor dimension, which XLA
// otherwise does in tiles, each element that it reads takes a whole access to memory.
int64_t StridedReadBytes(const Dataflow& flow, const FlowNode& node) {
  constexpr int64_t kAccessBytes = 64;
  // Short dimensions, and arrays that fit in the L2 cache, have the rest of each access used too.
  constexpr int64_t kLeastLength = 16;
  constexpr int64_t kCacheBytes = int64_t{40} << 20;
  if (flow.module->compiler != "gpu" || node.hlo->Find("kind") != "kLoop") return 0;
  int64_t bytes = 0;
  for (const FlowNode& op : OpsOf(node)) {
    if (op.opcode != "transpose" || flow.type(op.inputs[0]).dimensions.empty()) continue;
    const HloArray& from = flow.type(op.inputs[0]);
    if (from.is_dynamic || flow.type(op.outputs[0]).is_dynamic) continue;
    const Shape order = HloAttributes(*flow.module, *op.hlo).Integers("dimensions");
    const int64_t minor = from.MemoryOrder().back();
    const int64_t new_minor = order.at(flow.type(op.outputs[0]).MemoryOrder().back());
    const bool is_strided =
        minor != new_minor &&
        std::min(from.dimensions.at(minor), from.dimensions.at(new_minor)) >= kLeastLength;
    const int64_t dense = DenseBytes(flow.values[op.inputs[0]]);
    if (!is_strided || dense <= kCacheBytes) continue;
    bytes = std::max(bytes, SaturatingMultiply(from.element_count(), kAccessBytes) - dense);
  }
  return bytes;
}

// The type that a product's operand has, before the kernel converts it or scales it by one number.
const HloArray& UnconvertedType(const Dataflow& flow, absl::Span<const FlowNode> ops, int operand) {
  const auto is_one_number = [&](int value) {
    const FlowNode* maker = MakerOf(ops, value);
    return maker != nullptr && maker->opcode == "broadcast" &&
           flow.type(maker->inputs[0]).element_count() == 1;
  };
  for (const FlowNode& op : std::views::reverse(ops)) {
    if (op.outputs.size() != 1 || op.outputs[0] != operand) continue;
    const bool scales = op.opcode == "multiply" && is_one_number(op.inputs[1]);
    const bool is_narrow = flow.values[operand].stored().element_bits <= 8;
    if (is_narrow || (!IsRelayout(op) && !IsSlice(op) && !scales)) break;
    operand = op.inputs[0];
  }
  return flow.values[operand].stored();
}

// Operands that were only widened for the product are multiplied as they are, if the matrix units
// can do that: both are floats, or all is in integers.
Precision PrecisionOfProduct(const Dataflow& flow, absl::Span<const FlowNode> ops,
                             const FlowNode& product) {
  const Precision declared = product.primitive.shape->precision;
  if (product.primitive.has_fixed_precision || product.inputs.size() < 2) return declared;
  const HloArray& lhs = UnconvertedType(flow, ops, product.inputs[0]);
  const HloArray& rhs = UnconvertedType(flow, ops, product.inputs[1]);
  const FlowValue& left = flow.values[product.inputs[0]];
  const FlowValue& right = flow.values[product.inputs[1]];
  const bool is_float = HoldsFloats(*left.type);
  const bool is_one_family = HoldsFloats(lhs) == is_float && HoldsFloats(rhs) == is_float;
  const bool is_quantised =
      WiderOf(lhs, rhs).element_bits <= 8 && WiderOf(*left.type, *right.type).element_bits > 8;
  if (is_one_family && is_quantised && product.opcode != "custom-call")
    return PrecisionOfElements(WiderOf(lhs, rhs));
  const HloArray& stored = WiderOf(left.stored(), right.stored());
  const bool is_narrowed = stored.element_bits < WiderOf(*left.type, *right.type).element_bits;
  return is_narrowed ? PrecisionOfElements(stored) : declared;
}

// That of its heaviest op. An element-wise kernel has the precision of its largest array.
KernelShape ShapeOfKernel(const Dataflow& flow, const FlowNode& node) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  const FlowNode* heaviest = nullptr;
  for (const FlowNode& op : ops) {
    if (!op.primitive.shape) continue;
    if (heaviest == nullptr || op.primitive.flops > heaviest->primitive.flops) heaviest = &op;
  }
  if (heaviest != nullptr) {
    KernelShape shape = *heaviest->primitive.shape;
    if (shape.family == KernelFamily::kProduct)
      shape.precision = PrecisionOfProduct(flow, ops, *heaviest);
    return shape;
  }
  if (node.given_cost && node.given_cost->flops > 0) return ShapeOfOpaqueKernel(flow, node);
  const FlowValue* largest = nullptr;
  for (const std::vector<int>* values : {&node.outputs, &node.inputs}) {
    for (const int value : *values) {
      const FlowValue& array = flow.values[value];
      if (largest == nullptr || DenseBytes(array) > DenseBytes(*largest)) largest = &array;
    }
  }
  return KernelShape::Elementwise(largest == nullptr ? Precision::kF32
                                                     : PrecisionOfElements(largest->stored()));
}

bool SkipsLaunch(const FlowNode& node) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  const auto skips = [](const FlowNode& op) { return op.primitive.skips_launch; };
  const auto launches = [](const FlowNode& op) {
    return op.primitive.is_heavy && !op.primitive.skips_launch;
  };
  return std::ranges::any_of(ops, skips) && std::ranges::none_of(ops, launches);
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

// A slice reads, and an update writes, only its own part of a large array. So it goes back
// from the outputs, and counts how many elements of each array the later ops read.
KernelTraffic TrafficOf(const Dataflow& flow, const FlowNode& node,
                        absl::FunctionRef<bool(int)> counts) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  const auto elements = [&](int value) { return flow.type(value).element_count(); };
  const auto bytes = [&](int value, int64_t count) {
    if (!counts(value)) return int64_t{0};
    return count < elements(value) ? BytesOfElements(flow.values[value], count)
                                   : PaddedBytes(flow.values[value], /*assumes_tiles=*/false);
  };
  KernelTraffic traffic;
  absl::flat_hash_map<int, int64_t> read;
  for (const int output : node.outputs) {
    traffic.written =
        SaturatingAdd(traffic.written, bytes(output, elements(WrittenFor(ops, output))));
    read[output] = elements(output);
  }
  for (const FlowNode& op : std::views::reverse(ops)) {
    const bool reads_in_step = IsRelayout(op) || IsElementByElement(op);
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const int input = op.inputs[k];
      int64_t count = elements(input);
      if (k == 0 && ReadsOnlyASlice(op)) count = elements(op.outputs[0]);
      if (k == 0 && IsUpdate(op)) count = 0;
      if (reads_in_step && count == elements(op.outputs[0])) count = read[op.outputs[0]];
      read[input] = SaturatingAdd(read[input], count);
    }
  }
  for (const int input : node.inputs) {
    traffic.read = SaturatingAdd(traffic.read, bytes(input, read[input]));
    // An array that is given twice is read once.
    read[input] = 0;
  }
  return traffic;
}

double ModelFlopsOf(const FlowNode& node) {
  if (node.given_cost && node.given_cost->flops > 0)
    return node.given_cost->flops * OpsOf(node).back().primitive.model_share;
  double flops = 0;
  for (const FlowNode& op : OpsOf(node)) {
    if (op.primitive.is_heavy) flops += op.primitive.flops * op.primitive.model_share;
  }
  return flops;
}

bool IsHeavy(const FlowNode& node) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  return std::any_of(ops.begin(), ops.end(),
                     [](const FlowNode& op) { return op.primitive.is_heavy; });
}

std::optional<KernelCost> CostOf(const Dataflow& flow, const FlowNode& node) {
  if (!node.given_cost && (node.primitive.is_free || IsAlias(flow, node))) return std::nullopt;
  const KernelTraffic traffic =
      TrafficOf(flow, node, [&](int value) { return IsInDeviceMemory(flow, value); });
  const int64_t read = SaturatingAdd(traffic.read, StridedReadBytes(flow, node));
  KernelCost cost{.bytes = node.primitive.bytes.value_or(SaturatingAdd(read, traffic.written)),
                  .skips_launch = SkipsLaunch(node),
                  .shape = ShapeOfKernel(flow, node)};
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
      const DType dtype = flow.values[value].stored().dtype;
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
