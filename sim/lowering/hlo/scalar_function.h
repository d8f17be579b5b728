#pragma once

#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// An op's `to_apply`.
struct ScalarFunction {
  // Its `apply` is null where podsim cannot compute the values.
  Combiner combiner;
  // Of one call.
  double flops = 1;
};
// The region's values are those from `first` on, and start with its parameters.
ScalarFunction MakeScalarFunction(const Dataflow& flow, FlowRegion region, int first,
                                  int parameters);

}  // namespace podsim
