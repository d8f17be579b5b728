#pragma once

#include "podsim/tools/cli/suite/flags.h"

namespace podsim {

// Runs, validates or records the selected scenarios on this machine's threads. Returns the exit
// status, or throws BadInput.
int RunSuite(const RunFlags& flags, const Console& console);

}  // namespace podsim
