#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// On a CPU, JAX runs the rounds of its random number generator as a loop over whole arrays. On an
// accelerator they are unrolled, and fused into whatever uses the bits. So the loop keeps its
// arithmetic, and loses its arrays and its launches.
void UnstoreRandomBits(Dataflow& flow);

}  // namespace podsim
