#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Rewrites a module from XLA's CPU compiler so that its time and memory are those of the module
// that the device's own compiler would have made. Its values stay. docs/laptop-modules.md has the
// rules.
HloRetargeting Retarget(Dataflow& flow, const DeviceSpec& device, const HloOptions& options);

}  // namespace podsim
