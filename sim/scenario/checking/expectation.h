// Turns an answer, or a part of one, into an "expect" that will last.
#pragma once

#include <string>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/scenario/checking/measure.h"

namespace podsim {

// Whether a member of an answer changes with any rewording, or with any nanosecond.
bool IsVolatile(Json member, Measure parent);

// Compact JSON that `value` matches. Volatile members are left out, and times and rates get a band.
// Where times are only lower bounds, so are their bands.
std::string ExpectationOf(Json value, Measure measure, bool times_are_lower_bounds);

}  // namespace podsim
