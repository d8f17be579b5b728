// The rings of a collective on a twisted torus.
#pragma once

#include <optional>
#include <vector>

#include "podsim/sim/runtime/collectives/schedule.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Changes each lane of a torus's grid that leads with a short axis, so that it follows the twist.
// `torus_axes` are the grid's axes for x, y and z, each unset if the members do not differ in it.
void FollowTwist(const Topology& topology, const std::vector<int>& members,
                 const std::vector<std::optional<int>>& torus_axes, Grid& grid);

}  // namespace podsim
