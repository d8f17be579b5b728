#include "podsim/sim/lowering/hlo/in_place.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <string_view>

#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

// Whether each element of the result needs only the same element of each operand.
bool IsElementByElement(const FlowNode& op) {
  constexpr auto kOthers = std::to_array<std::string_view>(
      {"convert", "select", "compare", "clamp", "bitcast-convert", "reduce-precision", "copy"});
  return FindElementwise(op.opcode) != nullptr || std::ranges::count(kOthers, op.opcode) > 0;
}

}  // namespace

bool IsCast(const FlowNode& op) {
  return (op.opcode == "bitcast" || op.opcode == "convert") && op.outputs.size() == 1;
}
bool IsUpdate(const FlowNode& op) {
  return (op.opcode == "dynamic-update-slice" || op.opcode == "scatter") && op.outputs.size() == 1;
}

const FlowNode* MakerOf(absl::Span<const FlowNode> ops, int& value) {
  for (const FlowNode& op : std::views::reverse(ops)) {
    if (op.outputs.size() != 1 || op.outputs[0] != value) continue;
    if (!IsCast(op)) return &op;
    value = op.inputs[0];
  }
  return nullptr;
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

}  // namespace podsim
