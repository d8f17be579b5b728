// Follows each variable's handle through identities, calls, conditionals and loops:
//
//   InferResourceDevices(graph, topology, placed)["step"]["w"];  // Such as {1}.

#pragma once

#include <map>
#include <set>
#include <string>

#include "podsim/sim/model/graph.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// By function and by resource arg: the sorted indices of the devices whose variables it is given.
using ResourceDevices = std::map<std::string, std::map<std::string, std::set<int>>>;

// A function that cannot be read is passed over, as the placer passes it over.
ResourceDevices InferResourceDevices(const Graph& graph, const Topology& topology,
                                     const Placement& placement);

}  // namespace podsim
