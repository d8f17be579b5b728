#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// XLA's CPU compiler lifts broadcasts and masks out of loops, which then carry them at their full
// size. An accelerator's compiler leaves them in the body, where they are fused and never stored.
// This moves them back. The flow must have been unfused.
void SinkIntoLoops(Dataflow& flow);

}  // namespace podsim
