// The FLOPs of matrix products and convolutions, as ops and as calls into vendors' libraries. Each
// function throws BadInput or KernelError.

#pragma once

#include "podsim/sim/hlo/internal/attributes.h"
#include "podsim/sim/hlo/internal/syntax.h"
#include "podsim/sim/kernels/internal/contraction.h"
#include "podsim/sim/kernels/internal/window.h"
#include "podsim/sim/lowering/internal/hlo/dataflow.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

double DotFlops(const HloArray& lhs, const Shape& contracting, const HloArray& result);
Window ReadWindow(const HloAttributes& attributes, const HloInstruction& op);
ConvolutionSpec ReadConvolution(const HloAttributes& attributes, const HloInstruction& op);

// For an op whose values podsim cannot compute.
Primitive CostOnly(const Dataflow& flow, const FlowNode& node);

}  // namespace podsim
