#pragma once

#include <utility>
#include <vector>

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/link_survey.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/runtime/executor/tally.h"

namespace podsim {

// The calls of the mean device that makes it, and the time that they took.
std::pair<int64_t, Duration> MeanOfTally(const Dataflow& flow, const FlowNode& exchange,
                                         const Tally& tally);
// Without its use of the links.
HloCollective DescribeExchange(const Dataflow& flow, const FlowNode& node, const Tally& tally);

// Fills in a result's collectives, shape-only ops and warnings. `tallied` and `tallies` go
// together.
void AddFindings(const Dataflow& flow, const std::vector<const FlowNode*>& tallied,
                 const std::vector<Tally>& tallies, LinkSurvey& survey, const HloOptions& options,
                 HloResult& result);

}  // namespace podsim
