// What the devices' coords say of a topology's slices.
#pragma once

#include <map>

#include "absl/status/status.h"

#include "podsim/sim/topology/hardware/twisted_torus.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// By slice number. Empty unless the spec is twisted.
std::map<int, TwistedTorus> TwistedSlices(const TopologySpec& spec);

// Refuses a `twisted` or a `routing` that the coords and links cannot honour.
absl::Status CheckCoords(const Topology& topology);

}  // namespace podsim
