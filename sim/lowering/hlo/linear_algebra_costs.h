#pragma once

#include <optional>

#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

// The textbook counts of FFTs and direct methods, as ops or as calls into LAPACK and its ports.
// Empty for any other op. Eigenvalues and singular values take as many iterations as their data
// needs, and so have no count.
std::optional<Primitive> LinearAlgebraCost(const NodeReader& op);

}  // namespace podsim
