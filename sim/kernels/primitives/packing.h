#pragma once

#include <cstdint>

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// However many operands a collective has, one flat tensor is moved. It holds blocks, of which a
// member gets or gives one, and each block has a piece of every array.
struct Packing {
  // Of the flat tensor. Only a reduction needs more than bytes.
  DType dtype = DType::kU8;
  // The blocks in the operands and in the results, and the dimension that each is split along.
  int64_t operand_blocks = 1;
  int64_t result_blocks = 1;
  int64_t dimension = 0;
};

Tensor PackBlocks(const Tensors& operands, const Packing& packing);
// `pieces` are the types of what one block holds.
Tensors UnpackBlocks(const Tensor& flat, const Tensors& pieces, const Packing& packing);

}  // namespace podsim
