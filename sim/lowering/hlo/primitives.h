// Joins HLO's opcodes to the kernels. Each function checks its node, and throws BadInput.

#pragma once

#include <vector>

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/node_reader.h"
#include "podsim/sim/lowering/hlo/scalar_function.h"

namespace podsim {

Primitive BindPrimitive(const Dataflow& flow, const FlowNode& node, const ScalarFunction& function);

std::vector<std::string_view> OpcodesWithKernels();

// Shape-only, or with `dtype` kUnknown for a token.
Tensors BlanksOf(const Dataflow& flow, const std::vector<int>& values);
// Whether podsim holds values of all of the node's arrays.
bool CanHoldValues(const Dataflow& flow, const FlowNode& node);
// Runs the function on shape-only inputs, and compares its results with the node's types.
void CheckShapes(const NodeReader& op, const ValueFunction& function);

}  // namespace podsim
