// Holds one step's answer to its "expect".
#pragma once

#include <string>

#include "podsim/sim/scenario/running/step_answer.h"
#include "podsim/sim/scenario/scenario_result.h"

namespace podsim {

// These add to the failures and differences of `result`, and return the cause of the first that
// they add, or "". Shrinking keeps that cause.

// For a step that was refused, and expects no error.
std::string FailUnexpectedRefusal(const AskedStep& step, StepResult& result);

// For a step with an "expect". In a scenario that is expected to fail, a misspelt key would pass
// for that failure, so there it throws BadInput.
std::string CheckAgainstExpect(const AskedStep& step, Json answer, bool is_expected_to_fail,
                               StepResult& result);

// A line of warning if its "expect" has a {} that checks nothing, and otherwise "".
std::string WarnOfEmptyPattern(const AskedStep& step, Json answer);

}  // namespace podsim
