#include "podsim/sim/lowering/hlo/op_kinds.h"

#include <algorithm>
#include <string_view>

#include "podsim/sim/kernels/primitives/elementwise.h"

namespace podsim {

bool IsOneOf(const FlowNode& op, std::initializer_list<std::string_view> opcodes) {
  return std::ranges::count(opcodes, op.opcode) > 0;
}

bool IsCast(const FlowNode& op) {
  return IsOneOf(op, {"bitcast", "convert"}) && op.outputs.size() == 1;
}

bool IsRelayout(const FlowNode& op) {
  return IsOneOf(op, {"bitcast", "convert", "copy", "reshape", "transpose"}) &&
         op.outputs.size() == 1;
}

bool IsSlice(const FlowNode& op) {
  return IsOneOf(op, {"slice", "dynamic-slice"}) && op.outputs.size() == 1;
}

bool IsUpdate(const FlowNode& op) {
  return IsOneOf(op, {"dynamic-update-slice", "scatter"}) && op.outputs.size() == 1;
}

bool IsElementByElement(const FlowNode& op) {
  if (op.outputs.size() != 1) return false;
  return FindElementwise(op.opcode) != nullptr ||
         IsOneOf(op, {"convert", "select", "compare", "clamp", "bitcast-convert",
                      "reduce-precision", "copy"});
}

bool OnlyMoves(const FlowNode& op) {
  if (op.outputs.size() != 1) return false;
  return IsRelayout(op) || IsSlice(op) ||
         IsOneOf(op, {"broadcast", "dynamic-update-slice", "concatenate", "pad", "reverse",
                      "gather", "select"});
}

bool HoldsFloats(const HloArray& array) {
  return array.element.starts_with('f') || array.element == "bf16";
}

}  // namespace podsim
