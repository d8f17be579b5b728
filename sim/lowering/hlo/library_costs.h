#pragma once

#include <optional>

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

// Of a product, a convolution, attention, a norm or a softmax in cuBLAS, cuDNN, oneDNN or
// Transformer Engine, or of a kind of `dot` whose values podsim does not compute. Empty for any
// other op.
std::optional<Primitive> LibraryCost(const NodeReader& op);

}  // namespace podsim
