#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// XLA's CPU compiler orders a module for threads, and so starts all that it can at once. This
// orders each region for memory, as an accelerator's compiler does.
void OrderForMemory(Dataflow& flow);

}  // namespace podsim
