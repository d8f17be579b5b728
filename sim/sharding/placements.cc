// DTensor's placements. Each axis of the mesh, in order, cuts what the earlier ones have left, as
// torch.chunk does: the pieces are of equal size, but the last ones may be short or empty.
#include <algorithm>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text_cursor.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {
namespace {

// Gives the dimension, or nothing for a copy. Throws BadInput.
std::optional<int64_t> ScanPlacement(std::string_view text) {
  TextCursor cursor(text);
  std::optional<int64_t> dimension;
  if (cursor.Take("Shard(") || cursor.Take("S(")) {
    if (cursor.Take("dim")) cursor.Expect("=");
    const int sign = cursor.Take("-") ? -1 : 1;
    dimension = sign * cursor.Digits("a dimension");
    cursor.Expect(")");
  } else if (!cursor.Take("Replicate()") && !cursor.Take("R")) {
    cursor.FailExpecting("Shard(dimension) or Replicate()");
  }
  cursor.ExpectEnd();
  return dimension;
}

absl::StatusOr<std::optional<int64_t>> ParsePlacement(std::string_view text) {
  if (Trim(text).starts_with('P'))
    return Refuse(Reason::kInvalidSharding, Quoted(text), " says nothing of where data lies");
  if (Trim(text).starts_with("_S"))
    return Refuse(Reason::kUnsupported, Quoted(text), " gives a device more than one tile");
  try {
    return ScanPlacement(text);
  } catch (const BadInput& error) {
    return Refuse(Reason::kInvalidSharding, "in the placement ", Quoted(text), ": ", error.what());
  }
}

}  // namespace

absl::StatusOr<Sharding> Sharding::Placed(const DeviceMesh& mesh,
                                          const std::vector<std::string>& placements) {
  PODSIM_ASSIGN_OR_RETURN(DeviceGroups everyone, mesh.GroupsAlong(mesh.axes));
  if (placements.size() != mesh.shape.size()) {
    return Refuse(Reason::kInvalidSharding, "a mesh of the shape ", Bracketed(mesh.shape),
                  " needs ", Counted(std::ssize(mesh.shape), "placement"), ", and there are ",
                  placements.size());
  }
  Sharding sharding;
  sharding.kind_ = Kind::kPlaced;
  sharding.grid_ = mesh.shape;
  sharding.devices_ = std::move(everyone[0]);
  for (const std::string& text : placements) {
    PODSIM_ASSIGN_OR_RETURN(const std::optional<int64_t> dimension, ParsePlacement(text));
    sharding.cuts_.push_back(dimension);
  }
  return sharding;
}

absl::StatusOr<Tiles> Sharding::TilesByPlacements(const Shape& shape, int device_count) const {
  const int64_t rank = std::ssize(shape);
  for (const std::optional<int64_t>& cut : cuts_) {
    if (!cut || (*cut >= -rank && *cut < rank)) continue;
    return Refuse(Reason::kInvalidSharding, "the shape ", Bracketed(shape), " has no dimension ",
                  *cut);
  }
  Tiles tiles(device_count);
  Shape index(grid_.size());
  auto device = devices_.begin();
  do {
    Tile tile{Shape(shape.size()), shape};
    for (size_t axis = 0; axis < grid_.size(); ++axis) {
      const std::optional<int64_t>& cut = cuts_[axis];
      if (!cut) continue;
      const int64_t dimension = (*cut + rank) % rank;
      int64_t& extent = tile.shape[dimension];
      const int64_t piece = CeilDivide(extent, grid_[axis]);
      const int64_t start = std::min(SaturatingMultiply(index[axis], piece), extent);
      extent = std::min(piece, extent - start);
      // DTensor puts an empty piece at the end of the whole tensor.
      tile.offset[dimension] = extent == 0 ? shape[dimension] : tile.offset[dimension] + start;
    }
    tiles[*device++] = tile;
  } while (NextIndex(grid_, index));
  return tiles;
}

}  // namespace podsim
