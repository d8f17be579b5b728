// Works out how to change a step's text so that its "expect" holds.
#pragma once

#include <vector>

#include "podsim/sim/scenario/scenario.h"
#include "podsim/sim/scenario/steps/step.h"

namespace podsim {

// Offsets are into the document of `written`. `header` has any references resolved. Comments, the
// user's choice and order of keys, and the matchers that hold all stay. The step must have no check
// that DescribeUnmeetableCheck finds.
std::vector<TextEdit> EditsToAgree(Json written, const StepHeader& header, Json answer,
                                   bool is_one_line);

// Gives a step these members. Other keys of its "expect" stay, where they can still hold.
std::vector<TextEdit> EditsToSet(Json written, Json members, bool is_one_line);

// The edits must not overlap.
std::string ApplyEdits(std::string_view text, std::vector<TextEdit> edits);

}  // namespace podsim
