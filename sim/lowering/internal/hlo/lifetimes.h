#pragma once

#include "podsim/sim/lowering/internal/hlo/dataflow.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// A device's memory at its fullest, from when each buffer is first written and last read.
// `figures` give the device's padding and alignment.
HloMemory PlanMemory(const Dataflow& flow, const DeviceFigures& figures);

}  // namespace podsim
