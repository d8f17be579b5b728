// Decides which arrays get values: those that can be computed from what is given, and that a
// branch, a loop or a wanted result depends on. The rest cost no real time or memory.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/run_hlo.h"

namespace podsim {

struct ValueNeeds {
  // The given parameters.
  std::vector<int> given;
  bool wants_results = false;
  // Larger arrays stay shape-only.
  int64_t most_elements = kSaturated;
};

// By value. `options` have the user's trip counts and branches, whose results get no values.
std::vector<bool> NeededValues(const Dataflow& flow, const ValueNeeds& needs,
                               const HloOptions& options);

// The user's trip count or branch for the node.
std::optional<int64_t> UserChoice(const FlowNode& node, const HloOptions& options);

}  // namespace podsim
