// The algorithm `auto` for an even all-to-all. At any size and on any machine, every member sends
// straight to every other, and the load on each link gives the time.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/engine/core/engine.h"
#include "podsim/sim/runtime/collectives/pipeline.h"
#include "podsim/sim/runtime/collectives/schedule.h"

namespace podsim {

// `members` are two or more device indices.
absl::StatusOr<Schedule> MakeAllToAll(const std::vector<int>& members, int64_t bytes,
                                      Engine& engine);
absl::StatusOr<Demand> AllToAllDemand(const std::vector<int>& members, Engine& engine);

}  // namespace podsim
