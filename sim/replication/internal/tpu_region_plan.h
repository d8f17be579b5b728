// The second step of the TPU rewrite: how a replica's work and data are spread over its logical
// cores and their hosts. It is the same for every replica.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/replication/regions/region.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// How an arg or an output lies on the logical cores.
struct CoreSharding {
  RegionSharding sharding;
  // The cores that have all or a part of it.
  std::vector<int> holders;
  // For each holder, which of the distinct tiles it has. Empty unless it is tiled.
  std::vector<int> tiles;
  // The number of tiles along each dimension.
  Shape grid;

  bool is_tiled() const { return !tiles.empty(); }
};

struct TpuRegionPlan {
  int cores = 1;
  // By position in the body: the logical core on whose host the node runs, if it runs on a host.
  // TensorFlow calls that outside compilation.
  std::vector<std::optional<int64_t>> host_of;
  std::vector<CoreSharding> args;
  std::vector<CoreSharding> outputs;
  // By output of the Replicate node: the TPUPartitionedOutput that takes it.
  std::map<int, std::string> partitioned_outputs;
};

absl::StatusOr<TpuRegionPlan> PlanTpuRegion(const Region& region, const Topology& topology,
                                            int cores);

// The logical core that a node asks for, if it does. -1 for a request that is not well formed.
std::optional<int64_t> RequestedCore(const NodeDef& node);

}  // namespace podsim
