// How well a logical arrangement of devices suits the machine:
//
//   std::vector<AxisQuality> axes = *RateAxes(pod, grid.shape, grid.device_ids);

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct AxisQuality {
  int64_t size = 1;
  // Links between each device and the next along the axis, and from the last back to the first.
  // Unset where some pair has no route.
  std::optional<double> mean_hops;
  std::optional<int> most_hops;
  // Of an `auto` all-reduce along the axis, in all its groups at once. Unset past the limits, or
  // where there is no route.
  std::optional<Duration> all_reduce_time;
};

inline constexpr int64_t kRatingBytes = int64_t{64} << 20;

// `ids` are flat and row-major in `shape`.
absl::StatusOr<std::vector<AxisQuality>> RateAxes(const Topology& topology, const Shape& shape,
                                                  const std::vector<int>& ids,
                                                  int64_t bytes = kRatingBytes);

}  // namespace podsim
