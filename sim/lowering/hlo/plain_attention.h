#pragma once

#include <string>
#include <vector>

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/run_hlo.h"

namespace podsim {

// Finds the attention that a module spells out as products and a softmax, with its gradient, and
// returns the place of each. Masked scores no longer count as the model's. With Attention::kFused,
// the ops get the cost of a flash-attention kernel and the scores take no memory. The flow must
// have been unfused.
std::vector<std::string> RecogniseAttention(Dataflow& flow, Attention attention);

}  // namespace podsim
