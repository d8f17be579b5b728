#include "podsim/sim/kernels/primitives/tiling.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"

namespace podsim {

int64_t TiledBytes(Shape shape, int element_bytes) {
  const int64_t packing = std::max(1, 4 / std::max(1, element_bytes));
  if (!shape.empty()) shape.back() = RoundUp(shape.back(), shape.size() == 1 ? 128 * packing : 128);
  if (shape.size() > 1) shape[shape.size() - 2] = RoundUp(shape[shape.size() - 2], 8 * packing);
  return SaturatingMultiply(Product(shape), element_bytes);
}

int64_t LeastTiledBytes(Shape shape, int element_bytes) {
  constexpr int64_t kLanes = 128;
  constexpr int64_t kSublanes = 8;
  std::erase(shape, 1);
  if (shape.size() < 2 || Product(shape) == 0) return TiledBytes(shape, element_bytes);
  // Narrow elements are packed into 32-bit words, across rows.
  const int64_t packing = std::max(1, 4 / std::max(1, element_bytes));
  int64_t least = kSaturated;
  for (size_t minor = 0; minor < shape.size(); ++minor) {
    for (size_t second = 0; second < shape.size(); ++second) {
      if (second == minor) continue;
      // Few rows get a tile of fewer, such as T(2,128) or T(4,128).
      const auto rows = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(shape[second])));
      Shape padded = shape;
      padded[minor] = RoundUp(shape[minor], kLanes);
      padded[second] = RoundUp(shape[second], std::clamp(rows, packing, kSublanes));
      least = std::min(least, SaturatingMultiply(Product(padded), element_bytes));
    }
  }
  return least;
}

}  // namespace podsim
