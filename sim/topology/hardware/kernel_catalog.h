// The contents of topologies/kernels.json.
#pragma once

#include <string_view>

#include "podsim/sim/topology/topology.h"

namespace podsim {

// Gives the figures of a GPU model or a TPU generation their kernel models. `name` is its first.
void AddKernelModels(std::string_view name, DeviceFigures& figures);

}  // namespace podsim
