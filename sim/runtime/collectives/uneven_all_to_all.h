// An all-to-all in which each pair of members has a size of its own. Each pair is one transfer.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/runtime/collectives/collective_call.h"
#include "podsim/sim/runtime/collectives/schedule.h"
#include "podsim/sim/runtime/collectives/schedule_values.h"

namespace podsim {

// The bytes that each member sends to each, as [from][to]. `arrivals` are in the group's order.
// Refuses sizes that do not fit the call, and a pair whose two sides disagree.
absl::StatusOr<PeerBytes> AgreeOnPeerBytes(const Engine& engine,
                                           const std::vector<const Arrival*>& arrivals);

// `members` are device indices.
absl::StatusOr<Schedule> MakeUnevenSchedule(const PeerBytes& sizes, const std::vector<int>& members,
                                            Engine& engine);

// `calls` are in the group's order, and each has a tensor. If any lacks values, so does every
// output.
absl::StatusOr<std::vector<Tensor>> MoveUnevenValues(
    const std::vector<const CollectiveCall*>& calls, const Schedule& schedule, const Flips& flips);

}  // namespace podsim
