// Launches and copies that the cluster only times, for a framework that keeps its own arrays. Each
// returns at once, and gives a *milestone* on each device: an array of no bytes, which is settled
// when the work has ended there. Work begins once the milestones that it names are settled, and
// takes over their failures.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/device_array.h"

namespace podsim {

class Execution;
struct ExecutableCode;

using Milestone = DeviceArray;

// Whether a wait for it would return at once.
bool IsSettled(const Milestone& milestone);

struct TimedCopy {
  enum class Route : uint8_t { kFromHost, kToHost, kToPeer };

  Route route = Route::kFromHost;
  // It may be unset for a copy from the host. The other copies leave from its device.
  std::optional<Milestone> after;
  // Of the copy's milestone.
  int device_id = 0;
  int64_t bytes = 0;
};

absl::StatusOr<Milestone> StartTimedCopy(Cluster& cluster, const TimedCopy& copy);

// One device's part of a launch.
struct TimedShare {
  std::vector<Milestone> after;
  // One for each parameter of the code. Any may be shape-only.
  std::vector<Tensor> values;
};

struct TimedLaunch {
  // The execution refers to it.
  std::shared_ptr<const ExecutableCode> code;
  std::shared_ptr<Execution> execution;
  // By position.
  std::vector<Milestone> ends;
};

// `shares` go by position. The code must have one result, which takes no memory.
absl::StatusOr<TimedLaunch> StartTimedLaunch(const std::shared_ptr<const ExecutableCode>& code,
                                             std::vector<TimedShare> shares);

}  // namespace podsim
