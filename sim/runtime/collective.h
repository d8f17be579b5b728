// Runs one collective on a cluster, in every group at once:
//
//   CollectiveResult result = *RunCollective(cluster, {.bytes = 1 << 30});
#pragma once

#include <optional>
#include <vector>

#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {

struct CollectiveRequest {
  CollectiveSpec spec;
  // Empty is one group of every device.
  DeviceGroups groups;
  // One for each device, in order of id. The groups must then cover every device once.
  std::vector<Tensor> inputs;
  // Without inputs, the size as nccl-tests gives it: all_gather's output, or any other's input.
  // Groups may then overlap, and leave devices out.
  int64_t bytes = 0;
};

struct CollectiveResult {
  // By id. Empty without inputs.
  std::vector<std::optional<Tensor>> outputs;
  Duration time{0};
  // These two are of the group that ends last.
  std::string algorithm;
  // As nccl-tests works it out, in bytes a second.
  double bus_bandwidth = 0;
};

// After a refusal the cluster can only be read.
absl::StatusOr<CollectiveResult> RunCollective(Cluster& cluster, const CollectiveRequest& request);

}  // namespace podsim
