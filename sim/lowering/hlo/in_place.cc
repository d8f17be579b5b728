#include "podsim/sim/lowering/hlo/in_place.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string_view>

#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {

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
  if (!std::ranges::all_of(OpsOf(node), IsCast)) return false;
  // Once the widening is undone, its conversions are from one type to the same.
  const FlowValue& from = flow.values[node.inputs[0]];
  const FlowValue& to = flow.values[node.outputs[0]];
  const bool was_widened = from.narrow != nullptr || to.narrow != nullptr;
  return was_widened && from.stored().element == to.stored().element;
}

bool CanOverwrite(const Dataflow& flow, const FlowNode& node, int input, int output) {
  const HloArray& from = flow.type(input);
  const HloArray& to = flow.type(output);
  if (from.dimensions != to.dimensions || from.MemoryOrder() != to.MemoryOrder()) return false;
  if (from.memory_space != to.memory_space) return false;
  // XLA's CPU compiler wants equal types, and the others only equal sizes.
  const bool is_retyped =
      flow.values[input].narrow != nullptr || flow.values[output].narrow != nullptr;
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
