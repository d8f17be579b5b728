// Decides whether a step's "expect" may be rewritten. An update must not turn a failure that the
// user should see into a pass.
#pragma once

#include <string>

#include "podsim/sim/scenario/reading/scenario_source.h"
#include "podsim/sim/scenario/running/step_answer.h"

namespace podsim {

inline constexpr std::string_view kErrorObstacle =
    "it would then expect this error. If that is meant, add --accept-errors";

// Whether the step expects success, or another code or reason than `error` has. `error` is that
// member of podsim's answer or of a backend's.
bool ContradictsExpect(const AskedStep& step, Json error);

// Why --update leaves the step alone, or "".
std::string ObstacleToUpdate(const Scenario::Source& source, const AskedStep& step, Json answer,
                             bool accepts_errors);

}  // namespace podsim
