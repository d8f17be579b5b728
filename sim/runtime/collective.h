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
  // Without inputs, the size as nccl-tests gives it: the output of a gather of either kind, or else
  // the input. Groups may then overlap, and leave devices out.
  int64_t bytes = 0;
  // Of an uneven all_to_all: each device's CollectiveSpec::send_sizes, in order of id.
  std::vector<std::vector<int64_t>> sizes;
};

struct CollectiveResult {
  // By id. Empty without inputs. Of a reduce or a gather, only a root has one.
  std::vector<std::optional<Tensor>> outputs;
  Duration time{0};
  // These two are of the group that ends last.
  std::string algorithm;
  // As nccl-tests works it out, in bytes a second.
  double bus_bandwidth = 0;
};

absl::StatusOr<CollectiveResult> RunCollective(Cluster& cluster, const CollectiveRequest& request);

}  // namespace podsim
