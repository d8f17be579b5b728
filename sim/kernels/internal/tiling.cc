#include "podsim/sim/kernels/internal/tiling.h"

#include <algorithm>

#include "podsim/sim/base/internal/arithmetic.h"

namespace podsim {

int64_t TiledBytes(Shape shape, int element_bytes) {
  const int64_t packing = std::max(1, 4 / std::max(1, element_bytes));
  if (!shape.empty()) shape.back() = RoundUp(shape.back(), shape.size() == 1 ? 128 * packing : 128);
  if (shape.size() > 1) shape[shape.size() - 2] = RoundUp(shape[shape.size() - 2], 8 * packing);
  return SaturatingMultiply(Product(shape), element_bytes);
}

}  // namespace podsim
