#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// XLA's CPU compiler computes and communicates narrow floats in a wider type: bf16 and f16 as f32,
// and 8-bit floats as either. This sets FlowValue::narrow for each array that only ever holds
// values of a narrower type, or that is only ever rounded to one.
void UndoWidening(Dataflow& flow);
// Whether that would change anything.
bool IsWidened(const Dataflow& flow);

}  // namespace podsim
