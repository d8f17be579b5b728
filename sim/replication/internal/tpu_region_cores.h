// The first step of the TPU rewrite: which TPUs a region runs on.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/replication/regions/expansion.h"
#include "podsim/sim/replication/regions/region.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/assign_cores.h"

namespace podsim {

// The logical cores of each replica. A region that does not say has those that it declares as
// virtual devices, or else one.
int CoresPerReplica(const Region& region);

absl::StatusOr<CoreAssignment> AssignRegionCores(const Region& region, const Topology& topology,
                                                 const ExpandOptions& options,
                                                 std::vector<std::string>& warnings);

}  // namespace podsim
