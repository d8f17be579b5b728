// Compares the clock with measured collectives, and fits a machine's figures to them:
//
//   CollectiveModel fitted = *FitCollectiveModel(series, *machine.spec().collectives);
//   std::vector<Duration> simulated = *SimulateTimings(series[0], fitted);

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// One collective of one group, at several sizes.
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
};

// The time of each row under `auto`. Without a model, the topology's own holds, if it has one.
absl::StatusOr<std::vector<Duration>> SimulateTimings(
    const TimingSeries& series, const std::optional<CollectiveModel>& model = std::nullopt);

// A figure that the series say nothing about stays as in `start`. The result is the same on every
// machine.
absl::StatusOr<CollectiveModel> FitCollectiveModel(const std::vector<TimingSeries>& series,
                                                   const CollectiveModel& start);

}  // namespace podsim
