#pragma once

#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/placement/placer.h"

namespace podsim {

// PlaceGraph, for a caller that needs the checked graph too.
absl::StatusOr<Placement> PlaceChecked(const CheckedGraph& graph, const Topology& topology,
                                       const PlaceOptions& options);

}  // namespace podsim
