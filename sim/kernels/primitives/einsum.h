// Einstein summation of one or two operands, by TensorFlow's rules.

#pragma once

#include <cstdint>
#include <string_view>

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct EinsumResult {
  Tensor tensor;
  double flops = 0;
  // Its matrix product, of which it may have many batches. With one operand it has none.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
};

// `equation` is explicit, as in "...ij,...jk->...ik". Only the axes of an ellipsis broadcast. A
// label that repeats reads a diagonal in an operand, and writes one in the result.
EinsumResult Einsum(std::string_view equation, const Tensors& operands);

}  // namespace podsim
