// The attributes of windows and convolutions. Each function throws BadInput.
#pragma once

#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/window.h"
#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

Window ReadWindow(const NodeReader& op);
ConvolutionSpec ReadConvolution(const NodeReader& op);

}  // namespace podsim
