#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// XLA's CPU compiler writes the filter's gradient of a depthwise convolution as a dense convolution
// of every channel with every other, and then keeps the diagonal. This gives it the cost of that
// diagonal alone.
void RestoreGroupedConvolutions(Dataflow& flow);

}  // namespace podsim
