#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

// The cost of an op whose values podsim does not compute. One that is neither known to be light nor
// can be counted comes back as uncosted.
Primitive CostOnly(const NodeReader& op);

}  // namespace podsim
