#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// On a CPU, JAX writes `ragged_dot` as a dense product: it makes a copy of the rows for each group,
// and zeroes those of the other groups. This gives such products and copies the cost and the size
// of the ragged one, and returns how many products there are.
int RestoreRaggedProducts(Dataflow& flow);

}  // namespace podsim
