#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/run_hlo.h"

namespace podsim {

// What the module takes on a device with these figures. It leaves the two capacities unset.
HloMemory PlanMemory(const Dataflow& flow, const DeviceFigures& figures);

}  // namespace podsim
