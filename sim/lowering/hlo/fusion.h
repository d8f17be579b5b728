#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// Replaces each fusion by its ops, but for those that have a given cost or do more than compute.
void Unfuse(Dataflow& flow);

// Groups ops into kernels as an accelerator's compiler does, and drops light ops that nothing
// reads. A TPU's compiler fuses element-wise work into its products. A GPU's leaves products to a
// library, which takes only operands and results in another layout or type.
void Fuse(Dataflow& flow, bool fuses_into_products);

}  // namespace podsim
