#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// Where each device slices its own block from the result of an all-reduce, an accelerator's
// compiler makes a reduce-scatter, and the CPU's does not. This makes one for each such result, and
// returns how many. The flow must have been unfused.
int RestoreReduceScatters(Dataflow& flow);

}  // namespace podsim
