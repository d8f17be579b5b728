// Compares a scenario's placement with a log of TensorFlow's.
#pragma once

#include "podsim/sim/formats/graphs/placement_log.h"
#include "podsim/sim/scenario/running/runner.h"
#include "podsim/sim/scenario/validation/known_differences.h"

namespace podsim {

// Each `place` step is compared on the nodes that both have. Other steps are unsupported.
ScenarioResult ValidateWithLog(const PlainRun& plain, const PlacementLog& log,
                               const KnownDifferences& all_known);

}  // namespace podsim
