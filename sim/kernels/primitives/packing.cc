#include "podsim/sim/kernels/primitives/packing.h"

#include <vector>

#include "podsim/sim/kernels/primitives/movement.h"

namespace podsim {
namespace {

int64_t FlatLength(const Tensor& tensor, DType dtype) { return tensor.byte_size() / SizeOf(dtype); }

}  // namespace

Tensor PackBlocks(const Tensors& operands, const Packing& packing) {
  std::vector<Tensors> by_block(packing.operand_blocks);
  for (const Tensor& operand : operands) {
    const Tensors pieces = by_block.size() == 1
                               ? Tensors{operand}
                               : SplitEvenly(operand, packing.dimension, packing.operand_blocks);
    for (size_t i = 0; i < pieces.size(); ++i) {
      const int64_t length = FlatLength(pieces[i], packing.dtype);
      by_block[i].push_back(Reinterpret(pieces[i], packing.dtype, {length}));
    }
  }
  Tensors flat;
  for (const Tensors& block : by_block) flat.insert(flat.end(), block.begin(), block.end());
  return Concatenate(flat, 0);
}

Tensors UnpackBlocks(const Tensor& flat, const Tensors& pieces, const Packing& packing) {
  std::vector<Tensors> by_result(pieces.size());
  int64_t start = 0;
  for (int64_t block = 0; block < packing.result_blocks; ++block) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      const int64_t end = start + FlatLength(pieces[i], packing.dtype);
      const Tensor part = Slice(flat, {{start, end}});
      by_result[i].push_back(Reinterpret(part, pieces[i].dtype(), pieces[i].shape()));
      start = end;
    }
  }
  Tensors results;
  for (const Tensors& parts : by_result)
    results.push_back(parts.size() == 1 ? parts[0] : Concatenate(parts, packing.dimension));
  return results;
}

}  // namespace podsim
