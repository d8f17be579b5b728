// Lays replicas out on a TPU mesh, as TensorFlow's DeviceAssignment.build does:
//
//   CorePlan plan = *PlanCores(pod, {.replicas = 4, .computation_shape = {1, 1, 1, 2}});
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/tpu_mesh.h"

namespace podsim {

enum class CoreOrder : uint8_t {
  // A ring where one is possible.
  kAuto,
  // Consecutive replicas are neighbours.
  kRing,
  // Core fastest, then x, y and z.
  kMesh,
};

struct PlanCoresOptions {
  int replicas = 1;
  // The box of one replica, and the step between its cores: x, y, z, core.
  std::vector<int> computation_shape = {1, 1, 1, 1};
  std::vector<int> computation_stride = {1, 1, 1, 1};
  CoreOrder order = CoreOrder::kAuto;
  // The default is the smallest mesh around the coords of the slice's TPUs.
  std::optional<TpuMesh> tpu_topology;
  int slice = 0;
};

// As [replica][core].
using CorePlan = std::vector<std::vector<CoreCoords>>;

absl::StatusOr<CorePlan> PlanCores(const Topology& topology, const PlanCoresOptions& options);

// The plan as AssignCores takes it.
std::vector<int> FlattenPlan(const CorePlan& plan);

}  // namespace podsim
