// Which TPU runs each logical core of each replica, as TensorFlow's TPU rewrite decides:
//
//   CoreAssignment all = *AssignCores(Topology::Preset("tpu-v3-8"), {.replicas = 8});
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/tpu_mesh.h"

namespace podsim {

struct AssignCoresOptions {
  int replicas = 1;
  int cores_per_replica = 1;
  // x, y, z, core for each logical core of each replica. Empty takes the TPUs in order.
  std::vector<int> device_assignment;
  // With an assignment, the default is the smallest mesh around the TPUs' coords.
  std::optional<TpuMesh> tpu_topology;
  int slice = 0;
};

// Devices are indices into the topology, as [replica][core].
struct CoreAssignment {
  int compilation_device = 0;
  std::vector<std::vector<int>> devices;
  std::vector<std::vector<int>> hosts;
  // XLA's ids within the mesh. Empty without a `device_assignment`.
  std::vector<std::vector<int>> device_ids;
};

absl::StatusOr<CoreAssignment> AssignCores(const Topology& topology,
                                           const AssignCoresOptions& options);

}  // namespace podsim
