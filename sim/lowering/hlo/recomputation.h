#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// Takes the heavy ops that repeat earlier work out of the model's flops: those that
// `jax.checkpoint` has marked in their metadata, and those that XLA has rematerialised itself.
void DiscountRecomputation(Dataflow& flow);

}  // namespace podsim
