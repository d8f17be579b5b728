// The attributes of windows and convolutions. Each function throws BadInput or KernelError.
#pragma once

#include "podsim/sim/hlo/internal/attributes.h"
#include "podsim/sim/kernels/internal/contraction.h"
#include "podsim/sim/kernels/internal/window.h"

namespace podsim {

Window ReadWindow(const HloAttributes& attributes, const HloInstruction& op);
ConvolutionSpec ReadConvolution(const HloAttributes& attributes, const HloInstruction& op);

}  // namespace podsim
