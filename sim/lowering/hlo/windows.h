// The attributes of windows and convolutions. Each function throws BadInput or KernelError.
#pragma once

#include "podsim/sim/hlo/syntax/attributes.h"
#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/window.h"

namespace podsim {

Window ReadWindow(const HloAttributes& attributes, const HloInstruction& op);
ConvolutionSpec ReadConvolution(const HloAttributes& attributes, const HloInstruction& op);

}  // namespace podsim
