// Compares the clock with measured collectives, and fits a machine's figures to them:
//
//   CollectiveModel fitted = *FitCollectiveModel(series, *machine.spec().collectives);
//   std::vector<Duration> simulated = *Simulate(series[0], fitted);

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
  // Two or more ids.
  std::vector<int> group;
  std::vector<Row> rows;
};

// The time of each row under `auto`. Without a model, the topology's own holds, if it has one.
absl::StatusOr<std::vector<Duration>> Simulate(
    const TimingSeries& series, const std::optional<CollectiveModel>& model = std::nullopt);

// A figure that the series say nothing about stays as in `start`. The result is the same on every
// machine.
absl::StatusOr<CollectiveModel> FitCollectiveModel(const std::vector<TimingSeries>& series,
                                                   const CollectiveModel& start);

// Mean absolute errors, as shares of the measured time.
class TimingError {
 public:
  static constexpr int64_t kLargeBytes = int64_t{16} << 20;

  void Add(const TimingSeries::Row& measured, Duration simulated);
  std::optional<double> overall() const { return all_.Mean(); }
  // Of the rows from kLargeBytes.
  std::optional<double> large() const { return large_.Mean(); }

 private:
  struct Sum {
    double total = 0;
    int count = 0;
    std::optional<double> Mean() const {
      return count == 0 ? std::nullopt : std::optional(total / count);
    }
  };

  Sum all_;
  Sum large_;
};

}  // namespace podsim
