// Compares the clock with measured collectives, and fits a machine's figures to them:
//
//   CollectiveModel fitted = *FitCollectiveModel(series, *machine.spec().collectives);
//   std::vector<Duration> simulated = *SimulateTimings(series[0], fitted);

#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/sharding/device_mesh.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// One collective, at several sizes.
struct TimingSeries {
  struct Row {
    // As nccl-tests gives the size.
    int64_t bytes = 0;
    Duration time{0};
  };

  Topology topology;
  CollectiveOp op = CollectiveOp::kAllReduce;
  // Two or more ids. The first is the root, if the op has one.
  std::vector<int> group;
  std::vector<Row> rows;
  // Further groups that ran at the same time.
  DeviceGroups other_groups;
  // Of a collective_permute: source and target ids, all in `group`.
  std::vector<std::pair<int, int>> pairs;

  // The members of a group, which for a permute is one pair.
  int group_size() const { return pairs.empty() ? static_cast<int>(group.size()) : 2; }
  int group_count() const {
    return static_cast<int>(pairs.empty() ? 1 + other_groups.size() : pairs.size());
  }
};

// Whether measurements stand behind the time of this collective, run by all these groups at once:
// ones of the same op, in groups at least as large, that likewise did or did not leave the fabric,
// and that had other groups beside them if these do. No groups is one of every device.
bool IsCalibrated(const Topology& topology, const CollectiveSpec& spec, const DeviceGroups& groups);

// The time of each row under `auto`. Without a model, the topology's own holds, if it has one.
absl::StatusOr<std::vector<Duration>> SimulateTimings(
    const TimingSeries& series, const std::optional<CollectiveModel>& model = std::nullopt);

// A figure that the series say nothing about stays as in `start`. The result is the same on every
// machine.
absl::StatusOr<CollectiveModel> FitCollectiveModel(const std::vector<TimingSeries>& series,
                                                   const CollectiveModel& start);

}  // namespace podsim
