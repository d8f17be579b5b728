#pragma once

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/replication/regions/expansion.h"
#include "podsim/sim/replication/regions/region.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// The TPU rewrite of one region.
absl::Status ExpandForTpu(const Region& region, const Topology& topology,
                          const ExpandOptions& options, ExpansionBuilder& builder,
                          Expansion& expansion);

// Of an XlaSharding node, if it has one.
std::optional<RegionSharding> ShardingAttr(const NodeAttrs& attrs);
// By logical core.
absl::StatusOr<Tiles> TilesOverCores(const RegionSharding& written, const Shape& shape, int cores);

}  // namespace podsim
