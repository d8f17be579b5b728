// Which kinds of op in some code have measurements behind their times.
#pragma once

#include "podsim/sim/runtime/executor/loaded_code.h"

namespace podsim {

CalibratedParts CalibrationOf(const LoadedCode& loaded, const Topology& topology);

}  // namespace podsim
