#pragma once

#include <string>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/scenario/display/display.h"

namespace podsim {

// The answer of a run of HLO, for people.
std::string DisplayHlo(const Answered& answered);

// Parts of it, to compare several answers in a table.
std::string HloStepTime(Json answer);
std::string HloPeakMemory(Json answer);
std::string HloDeviceOrder(Json answer);
// Whole lines.
std::string HloNotes(Json answer);

}  // namespace podsim
