// Reading and updating slices of an array, at positions that another array gives.

#pragma once

#include <cstdint>

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// The *slices* are a gather's result, or a scatter's updates.
struct IndexDimensions {
  // Those of the slices that run within one slice.
  Shape within_slice;
  // Those of the operand that have no counterpart there.
  Shape collapsed;
  // The operand's dimension for each number of an index.
  Shape indexed;
  // Pairs of dimensions, of the operand and of the indices, that move together.
  Shape operand_batch;
  Shape indices_batch;
  // The dimension of the indices that holds one index. At their rank, an index is one number.
  int64_t index_vector = 0;
};

// A slice that would reach outside is moved inside.
Tensor Gather(const Tensor& operand, const Tensor& indices, const IndexDimensions& dimensions,
              const Shape& slice_sizes);
// A slice that would reach outside is dropped. Slices are taken in row-major order.
Tensors Scatter(const Tensors& operands, const Tensor& indices, const Tensors& updates,
                const IndexDimensions& dimensions, const Combiner& combiner);

}  // namespace podsim
