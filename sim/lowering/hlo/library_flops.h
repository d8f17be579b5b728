#pragma once

#include <optional>

#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

double DotFlops(const NodeReader& op, const Shape& lhs_contracting);

// Of a product, a convolution or attention in cuBLAS, cuDNN or oneDNN, or of a kind of `dot` whose
// values podsim does not compute. Empty for any other op.
std::optional<double> LibraryFlops(const NodeReader& op);

}  // namespace podsim
