#include "podsim/sim/kernels/primitives/tiling.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"

namespace podsim {
namespace {

constexpr int64_t kLanes = 128;
constexpr int64_t kSublanes = 8;
constexpr int kTpuWordBits = 32;

// Narrow elements are packed into words, across rows.
int64_t ElementsInAWord(int element_bits) {
  return std::max(1, kTpuWordBits / std::max(1, element_bits));
}

int64_t PackedBytes(const Shape& shape, int element_bits) {
  if (element_bits % 8 == 0) return SaturatingMultiply(Product(shape), element_bits / 8);
  return CeilDivide(SaturatingMultiply(Product(shape), element_bits), 8);
}

int64_t TiledBytesOfBits(Shape shape, int element_bits) {
  const int64_t packing = ElementsInAWord(element_bits);
  const size_t rank = shape.size();
  if (rank == 1) {
    shape[0] = RoundUp(shape[0], kLanes * packing);
  } else if (rank > 1) {
    shape[rank - 1] = RoundUp(shape[rank - 1], kLanes);
    shape[rank - 2] = RoundUp(shape[rank - 2], kSublanes * packing);
  }
  return PackedBytes(shape, element_bits);
}

}  // namespace

int64_t TiledBytes(Shape shape, int element_bytes) {
  return TiledBytesOfBits(std::move(shape), 8 * element_bytes);
}

int64_t LeastTiledBytes(Shape shape, int element_bytes) {
  return LeastTiledBytesOfBits(std::move(shape), 8 * element_bytes);
}

// Only the two minor dimensions are padded, so it tries each pair in those places.
int64_t LeastTiledBytesOfBits(Shape shape, int element_bits) {
  std::erase(shape, 1);
  if (shape.size() < 2 || Product(shape) == 0) return TiledBytesOfBits(shape, element_bits);
  const int64_t packing = ElementsInAWord(element_bits);
  int64_t least = kSaturated;
  for (size_t minor = 0; minor < shape.size(); ++minor) {
    for (size_t second = 0; second < shape.size(); ++second) {
      if (second == minor) continue;
      // Few rows get a tile of fewer, such as T(2,128) or T(4,128).
      const auto rows = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(shape[second])));
      const int64_t tile_rows = std::max(packing, std::min(rows, kSublanes));
      Shape padded = shape;
      padded[minor] = RoundUp(shape[minor], kLanes);
      padded[second] = RoundUp(shape[second], tile_rows);
      least = std::min(least, PackedBytes(padded, element_bits));
    }
  }
  return least;
}

}  // namespace podsim
