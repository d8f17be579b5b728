#pragma once

#include <vector>

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Puts on their links the transfers that a module makes by way of the host: copies to and from the
// host's memory, and the collectives between a TPU's slices. One that has a given cost keeps that.
// `devices` has the index at each position.
void RouteHostTransfers(Dataflow& flow, const Topology& topology, const std::vector<int>& devices);

}  // namespace podsim
