// Finds the checks that an update could only delete, and not bring up to date.
#pragma once

#include <string>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/scenario/checking/expect.h"

namespace podsim {

// Describes the first, or gives "". They are keys that the answer lacks, and references that do not
// hold. `expected` is `written`, with its references resolved.
std::string DescribeUnmeetableCheck(Json written, Json expected, Json actual,
                                    const Tolerance& tolerance);

}  // namespace podsim
