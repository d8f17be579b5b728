#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// XLA's CPU compiler computes and communicates bf16 as f32. This marks as narrow each f32 array
// that only ever holds widened bf16 values, or that is only ever rounded to bf16.
void UndoWidening(Dataflow& flow);

}  // namespace podsim
