#include "podsim/sim/lowering/hlo/footprint.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/tiling.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

int BitsOf(const FlowValue& value) {
  return value.is_narrow ? 8 * SizeOf(DType::kBf16) : value.type->element_bits;
}

// A TPU's compiler packs the types below a byte, even where another compiler's layout does not.
int BitsOnTpu(const FlowValue& value) {
  const std::string_view element = value.type->element;
  if (element == "s2" || element == "u2") return 2;
  if (element == "s4" || element == "u4" || element == "f4e2m1fn") return 4;
  return BitsOf(value);
}

int64_t BytesOf(const FlowValue& value, int64_t elements) {
  const int bits = BitsOf(value);
  return bits % 8 == 0 ? SaturatingMultiply(elements, bits / 8)
                       : CeilDivide(SaturatingMultiply(elements, bits), 8);
}

bool IsCast(const FlowNode& op) {
  return (op.opcode == "bitcast" || op.opcode == "convert") && op.outputs.size() == 1;
}
bool IsUpdate(const FlowNode& op) {
  return (op.opcode == "dynamic-update-slice" || op.opcode == "scatter") && op.outputs.size() == 1;
}

// The op that makes a value, looking through casts. `value` becomes that op's own result.
const FlowNode* MakerOf(absl::Span<const FlowNode> ops, int& value) {
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    if (op->outputs.size() != 1 || op->outputs[0] != value) continue;
    if (!IsCast(*op)) return &*op;
    value = op->inputs[0];
  }
  return nullptr;
}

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

// Whether each element of the result needs only the same element of each operand.
bool IsElementByElement(const FlowNode& op) {
  constexpr auto kOthers = std::to_array<std::string_view>(
      {"convert", "select", "compare", "clamp", "bitcast-convert", "reduce-precision", "copy"});
  return FindElementwise(op.opcode) != nullptr || std::ranges::count(kOthers, op.opcode) > 0;
}

// A slice reads, and an update writes, only its own part of a large array. So it goes back
// from the outputs, and counts how many elements of each array the later ops read.
int64_t TrafficOf(const Dataflow& flow, const FlowNode& node) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  const auto elements = [&](int value) { return flow.type(value).element_count(); };
  const auto bytes = [&](int value, int64_t count) {
    if (!IsInDeviceMemory(flow, value)) return int64_t{0};
    return count < elements(value) ? BytesOf(flow.values[value], count)
                                   : PaddedBytes(flow.values[value], /*assumes_tiles=*/false);
  };
  int64_t total = 0;
  absl::flat_hash_map<int, int64_t> read;
  for (const int output : node.outputs) {
    total = SaturatingAdd(total, bytes(output, elements(WrittenFor(ops, output))));
    read[output] = elements(output);
  }
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    for (size_t k = 0; k < op->inputs.size(); ++k) {
      const int input = op->inputs[k];
      int64_t count = elements(input);
      if (k == 0 && ReadsOnlyASlice(*op)) count = elements(op->outputs[0]);
      if (k == 0 && IsUpdate(*op)) count = 0;
      if (IsCast(*op) && count == elements(op->outputs[0])) count = read[op->outputs[0]];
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

}  // namespace

std::string TypeOf(const FlowValue& value) {
  return value.is_narrow ? Cat("bf16[", Join(value.type->dimensions, ","), "]")
                         : value.type->ToString();
}

int64_t DenseBytes(const FlowValue& value) { return BytesOf(value, value.type->element_count()); }

int64_t PaddedBytes(const FlowValue& value, bool assumes_tiles) {
  const HloArray& type = *value.type;
  Shape sizes = Pick(type.dimensions, type.MemoryOrder());
  if (type.tile.empty()) {
    return assumes_tiles ? LeastTiledBytesOfBits(sizes, BitsOnTpu(value)) : DenseBytes(value);
  }
  if (sizes.size() < type.tile.size())
    sizes.insert(sizes.begin(), type.tile.size() - sizes.size(), 1);
  const size_t untiled = sizes.size() - type.tile.size();
  for (size_t i = 0; i < type.tile.size(); ++i) {
    const size_t at = untiled + i;
    if (type.tile[i] > 0) {
      sizes[at] = RoundUp(sizes[at], type.tile[i]);
    } else if (at + 1 < sizes.size()) {
      // The tile merges this dimension into the next.
      sizes[at + 1] = SaturatingMultiply(sizes[at + 1], sizes[at]);
      sizes[at] = 1;
    }
  }
  return BytesOf(value, Product(sizes));
}

bool IsInDeviceMemory(const Dataflow& flow, int value) {
  const int64_t space = flow.type(value).memory_space;
  return flow.uses_on_chip_memory ? space == 0 : space != kHostMemorySpace;
}

bool IsHeavy(const FlowNode& node) {
  const absl::Span<const FlowNode> ops = OpsOf(node);
  return std::any_of(ops.begin(), ops.end(),
                     [](const FlowNode& op) { return op.primitive.is_heavy; });
}

bool IsAlias(const Dataflow& flow, const FlowNode& node) {
  if (node.inputs.size() != 1 || node.outputs.size() != 1) return false;
  if (node.opcode == "bitcast" || node.hlo->target() == "AssumeGatherIndicesInBound") return true;
  // Once the widening is undone, its conversions are from bf16 to bf16.
  const auto is_bf16 = [&](int value) {
    return flow.values[value].is_narrow || flow.type(value).dtype == DType::kBf16;
  };
  const absl::Span<const FlowNode> ops = OpsOf(node);
  const bool was_widened =
      flow.values[node.inputs[0]].is_narrow || flow.values[node.outputs[0]].is_narrow;
  return was_widened && is_bf16(node.inputs[0]) && is_bf16(node.outputs[0]) &&
         std::ranges::all_of(ops, IsCast);
}

bool CanOverwrite(const Dataflow& flow, const FlowNode& node, int input, int output) {
  const HloArray& from = flow.type(input);
  const HloArray& to = flow.type(output);
  if (from.dimensions != to.dimensions || from.MemoryOrder() != to.MemoryOrder()) return false;
  if (from.memory_space != to.memory_space) return false;
  // XLA's CPU compiler wants equal types, and the others only equal sizes.
  const bool is_retyped = flow.values[input].is_narrow || flow.values[output].is_narrow;
  if (flow.module->compiler == "cpu" && from.element != to.element && !is_retyped) return false;
  if (node.opcode == "sort") {
    const auto position = std::ranges::find(node.outputs, output) - node.outputs.begin();
    return position < std::ssize(node.inputs) && node.inputs[position] == input;
  }
  if (node.opcode == "all-reduce") return flow.module->compiler != "cpu";
  if (node.opcode == "copy") return false;
  std::set<int> reached = {input};
  const auto is_reached = [&](int value) { return reached.contains(value); };
  for (const FlowNode& op : OpsOf(node)) {
    if (std::ranges::none_of(op.inputs, is_reached)) continue;
    if (!IsElementByElement(op)) return false;
    reached.insert(op.outputs.begin(), op.outputs.end());
  }
  return true;
}

std::optional<int> UpdatedInput(const FlowNode& node, int output) {
  const FlowNode* maker = MakerOf(OpsOf(node), output);
  std::optional<int> input;
  while (maker != nullptr && IsUpdate(*maker)) {
    input = maker->inputs[0];
    maker = MakerOf(OpsOf(node), *input);
  }
  return maker == nullptr ? input : std::nullopt;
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

}  // namespace podsim
