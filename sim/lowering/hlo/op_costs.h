// The FLOPs of the ops whose values podsim does not compute: calls into vendors' libraries, and
// linear algebra. Each function throws BadInput or KernelError.
#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

double DotFlops(const HloArray& lhs, const Shape& contracting, const HloArray& result);

// An op that is neither known to be light nor can be counted comes back as uncosted.
Primitive CostOnly(const Dataflow& flow, const FlowNode& node);

}  // namespace podsim
