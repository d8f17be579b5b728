#pragma once

#include "podsim/sim/scenario/display/display.h"

namespace podsim {

std::string DisplayCollective(const Answered& answered);
std::string DisplayReshard(const Answered& answered);
// Devices with equal figures share a row.
std::string DisplayRun(const Answered& answered);

}  // namespace podsim
