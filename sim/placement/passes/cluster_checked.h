#pragma once

#include "absl/status/statusor.h"

#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/placement/clustering.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// Why a call is left out that TensorFlow would consider. That costs a run only some launches.
inline constexpr char kLeftOutAsACall[] =
    "it calls a function, and podsim clusters only top-level ops";

// ClusterGraph, for a caller that has checked and placed the graph.
absl::StatusOr<Clustering> ClusterChecked(const CheckedGraph& checked, const Topology& topology,
                                          Placement placement, const AutoClusterOptions& options);

}  // namespace podsim
