#pragma once

#include "podsim/sim/hlo/syntax/syntax.h"

namespace podsim {

// Throws BadInput for a module that would pass the limit on instructions once its calls are
// inlined. It reads each computation once, however often that is called.
void CheckInlinedSize(const HloSyntax& module);

}  // namespace podsim
