#pragma once

#include <string>

#include "podsim/sim/topology/topology.h"

namespace podsim {

// As SVG. A torus is drawn whole, a plane at a time; any other machine up to its 72nd device.
std::string DrawTopology(const Topology& topology);

}  // namespace podsim
