// The classes of HLO's ops that the analyses go by.

#pragma once

#include <initializer_list>
#include <string_view>

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// A bitcast or a conversion.
bool IsCast(const FlowNode& op);
// It keeps all of its operand's elements, in another order or type.
bool IsRelayout(const FlowNode& op);
// A slice or a dynamic slice.
bool IsSlice(const FlowNode& op);
// It changes a part of its first operand.
bool IsUpdate(const FlowNode& op);
// Each element of the result needs only the same element of each operand.
bool IsElementByElement(const FlowNode& op);
// Each element of the result is one of an operand's, perhaps converted.
bool OnlyMoves(const FlowNode& op);
bool IsOneOf(const FlowNode& op, std::initializer_list<std::string_view> opcodes);

// Of any width.
bool HoldsFloats(const HloArray& array);

}  // namespace podsim
