// What the algorithm `auto` runs on a topology that has a CollectiveModel. `members` are two or
// more device indices.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/engine/core/engine.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/runtime/collectives/pipeline.h"
#include "podsim/sim/runtime/collectives/schedule.h"

namespace podsim {

absl::StatusOr<Schedule> ChooseLibrarySchedule(const CollectiveSpec& spec,
                                               const std::vector<int>& members, int64_t bytes,
                                               Engine& engine);

// Those of every schedule that it chooses among.
absl::StatusOr<std::vector<Demand>> LibraryDemands(const CollectiveSpec& spec,
                                                   const std::vector<int>& members, Engine& engine);

}  // namespace podsim
