#pragma once

#include <vector>

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/link_survey.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/runtime/executor/tally.h"

namespace podsim {

// Fills in a result's collectives, shape-only ops and warnings. `tallied` and `tallies` go
// together.
void AddFindings(const Dataflow& flow, const std::vector<const FlowNode*>& tallied,
                 const std::vector<Tally>& tallies, LinkSurvey& survey, const HloOptions& options,
                 HloResult& result);

}  // namespace podsim
