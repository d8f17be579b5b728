// What becomes of a graph's replicated regions:
//
//   Replication plan = *ReplicateRegion(graph, topology);
//   TpuRewrite rewrite = *RewriteForTpu(graph, topology, {.device_assignment = coords});
//   Placement placed = *PlaceGraph(*ExpandRegions(graph, topology), topology);
//
// Devices are indices into the topology.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/graph.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/assign_cores.h"
#include "podsim/sim/tpu/tpu_mesh.h"

namespace podsim {

struct Replication {
  // The body's nodes that TensorFlow moves out of the region, sorted.
  std::vector<std::string> hoisted;
  // For each replica: each remaining node that has a device, and that device's name.
  std::vector<std::vector<std::pair<std::string, std::string>>> replicas;
  // Stateful ops among the hoisted.
  std::vector<std::string> warnings;
};

// As TensorFlow's invariant hoisting and ReplicateToIsland. An empty `node` is the only Replicate.
absl::StatusOr<Replication> ReplicateRegion(const Graph& graph, const Topology& topology,
                                            std::string_view node = {});

// These take the place of a TPU region's own attrs.
struct TpuOptions {
  // x, y, z, core for each logical core of each replica.
  std::vector<int> device_assignment;
  std::optional<TpuMesh> tpu_topology;
  std::optional<int> slice;
};

struct TpuRewrite {
  CoreAssignment assignment;
  // For each logical core: the args that it gets all or a part of, in their order.
  std::vector<std::vector<std::string>> core_args;
  // With every region expanded.
  Graph graph;
};

absl::StatusOr<TpuRewrite> RewriteForTpu(const Graph& graph, const Topology& topology,
                                         const TpuOptions& options = {},
                                         std::string_view node = {});

// Whether it has a Replicate, or TensorFlow 1's TPUReplicateMetadata.
bool HasRegions(const Graph& graph);
// The graph without regions. A TPU region gets the TPU rewrite, and any other a copy of its body
// for each replica.
absl::StatusOr<Graph> ExpandRegions(const Graph& graph, const Topology& topology,
                                    const TpuOptions& options = {});

}  // namespace podsim
