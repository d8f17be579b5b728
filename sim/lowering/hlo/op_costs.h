#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

// The cost of an op whose values podsim does not compute. One that is neither known to be light nor
// can be counted comes back as uncosted.
Primitive CostOnly(const NodeReader& op);

// For a kernel whose flops are stated and whose code is not seen. It is attention if its name says
// so, and else a large product of its two largest operands.
KernelShape ShapeOfOpaqueKernel(const Dataflow& flow, const FlowNode& kernel);

}  // namespace podsim
