// The figures that a device gets from its type and its kind.
#pragma once

#include "podsim/sim/topology/topology.h"

namespace podsim {

// Sets each unset figure from the device's entry in `device_types`, and then from its kind.
void InheritFigures(DeviceSpec& device, const TopologySpec& spec);

}  // namespace podsim
