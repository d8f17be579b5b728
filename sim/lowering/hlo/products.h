// The arithmetic, the shape and the precision of matrix products.

#pragma once

#include <cstdint>
#include <vector>

#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/lowering/hlo/backend_config.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

// That of a product of such operands, unless the product asks for another.
Precision PrecisionOfElements(const HloArray& array);
// The array whose elements have more bits.
const HloArray& WiderOf(const HloArray& one, const HloArray& other);

// Each is heavy and has no `apply`.
Primitive DotCost(const NodeReader& op, const ProductConfig& dimensions);
// As an implicit product, with a row for each position of the output and a column for each feature
// of a group.
Primitive ConvolutionCost(const NodeReader& op, const HloArray& input, const HloArray& kernel,
                          const ConvolutionSpec& spec);
// Of [m,k] x [k,n] in any number of batches, at the precision that the op's first two operands and
// its attributes give.
Primitive ProductCost(const NodeReader& op, double flops, int64_t m, int64_t n, int64_t k);

// The share of a square of scores that is left when the corner beyond each diagonal is masked. A
// diagonal is given by its distance from the main one.
double UnmaskedShare(int64_t side, const std::vector<int64_t>& diagonals);

}  // namespace podsim
