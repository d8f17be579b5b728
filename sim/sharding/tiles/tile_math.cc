#include "podsim/sim/sharding/tiles/tile_math.h"

#include <algorithm>
#include <set>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {

std::optional<Tile> Overlap(const Tile& a, const Tile& b) {
  Tile common = a;
  for (size_t i = 0; i < a.shape.size(); ++i) {
    common.offset[i] = std::max(a.offset[i], b.offset[i]);
    common.shape[i] =
        std::min(a.offset[i] + a.shape[i], b.offset[i] + b.shape[i]) - common.offset[i];
    if (common.shape[i] <= 0) return std::nullopt;
  }
  return common;
}

Tile Within(Tile part, const Tile& whole) {
  for (size_t i = 0; i < part.offset.size(); ++i) part.offset[i] -= whole.offset[i];
  return part;
}

absl::Status CheckInside(const Tile& tile, const Shape& shape) {
  if (tile.IsInside(shape)) return absl::OkStatus();
  return Refuse(Reason::kInvalidSharding, "the tile ", Bracketed(tile.shape), " at ",
                Bracketed(tile.offset), " lies outside the shape ", Bracketed(shape));
}

// In a grid, the tiles' spans along each dimension follow one another from 0 to its size, and every
// combination of spans has a tile.
absl::Status CheckGrid(const Tiles& tiles, const Shape& shape) {
  std::set<Shape> corners;
  // By dimension: each start and length.
  std::vector<std::set<std::pair<int64_t, int64_t>>> spans(shape.size());
  for (const std::optional<Tile>& tile : tiles) {
    if (tile) PODSIM_RETURN_IF_ERROR(CheckInside(*tile, shape));
    if (!tile || Product(tile->shape) == 0) continue;
    corners.insert(tile->offset);
    for (size_t i = 0; i < shape.size(); ++i) spans[i].emplace(tile->offset[i], tile->shape[i]);
  }
  if (Product(shape) == 0) return absl::OkStatus();
  bool is_seamless = true;
  int64_t cells = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    int64_t end = 0;
    for (const auto& [start, length] : spans[i]) {
      is_seamless &= start == end;
      end = start + length;
    }
    is_seamless &= end == shape[i];
    cells = SaturatingMultiply(cells, std::ssize(spans[i]));
  }
  if (is_seamless && cells == std::ssize(corners)) return absl::OkStatus();
  return Refuse(Reason::kInvalidSharding,
                "the tiles overlap, leave a gap, or form no grid over the shape ",
                Bracketed(shape));
}

}  // namespace podsim
