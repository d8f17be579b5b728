// The loads of an all-to-all on a network with shortest routes, without listing its transfers.

#pragma once

#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/engine/core/engine.h"
#include "podsim/sim/runtime/collectives/link_loads.h"

namespace podsim {

// Each of `members`, which are device indices, sends `bytes` to each other.
absl::Status AddSwitchedAllToAll(const std::vector<int>& members, double bytes, Engine& engine,
                                 LinkLoads& loads);

}  // namespace podsim
