#include <map>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/sharding/tiles/tile_math.h"

namespace podsim {
namespace {

using TileKey = std::pair<Shape, Shape>;

absl::StatusOr<Tensor> Slice(const Tensor& tensor, const Tile& tile) {
  PODSIM_RETURN_IF_ERROR(CheckInside(tile, tensor.shape()));
  if (tile.shape == tensor.shape()) return tensor;
  if (!tensor.has_values()) return Tensor::ShapeOnly(tensor.dtype(), tile.shape);
  const int element_bytes = SizeOf(tensor.dtype());
  Bytes bytes(Product(tile.shape) * element_bytes);
  CopyBox({tensor.bytes().data(), tensor.shape(), tile.offset},
          {bytes.data(), tile.shape, Shape(tile.shape.size())}, tile.shape, element_bytes);
  return Tensor::FromBytes(tensor.dtype(), tile.shape, std::move(bytes));
}

// The first device that holds each tile.
absl::StatusOr<std::map<TileKey, size_t>> FindHolders(
    const Shape& shape, const Tiles& tiles, const std::vector<std::optional<Tensor>>& pieces) {
  std::map<TileKey, size_t> holders;
  for (size_t device = 0; device < tiles.size(); ++device) {
    const std::optional<Tile>& tile = tiles[device];
    if (!tile) continue;
    PODSIM_RETURN_IF_ERROR(CheckInside(*tile, shape));
    if (device >= pieces.size() || !pieces[device] || pieces[device]->shape() != tile->shape) {
      return Refuse(Reason::kInvalidTensor, "device ", device, " must give a piece of shape ",
                    Bracketed(tile->shape));
    }
    const size_t first = holders.try_emplace({tile->offset, tile->shape}, device).first->second;
    if (first != device && pieces[first] != pieces[device]) {
      return Refuse(Reason::kInvalidTensor, "devices ", first, " and ", device,
                    " hold the same tile, with different values");
    }
  }
  return holders;
}

}  // namespace

bool Tile::IsInside(const Shape& whole) const {
  if (offset.size() != whole.size() || shape.size() != whole.size()) return false;
  for (size_t i = 0; i < whole.size(); ++i) {
    if (offset[i] < 0 || shape[i] < 0 || shape[i] > whole[i] - offset[i]) return false;
  }
  return true;
}

absl::StatusOr<std::vector<std::optional<Tensor>>> SplitTensor(const Tensor& tensor,
                                                               const Tiles& tiles) {
  std::map<TileKey, Tensor> made;
  std::vector<std::optional<Tensor>> pieces(tiles.size());
  for (size_t device = 0; device < tiles.size(); ++device) {
    const std::optional<Tile>& tile = tiles[device];
    if (!tile) continue;
    const auto [piece, is_new] = made.try_emplace({tile->offset, tile->shape});
    if (is_new) {
      PODSIM_ASSIGN_OR_RETURN(piece->second, Slice(tensor, *tile));
    }
    pieces[device] = piece->second;
  }
  return pieces;
}

absl::StatusOr<Tensor> ConcatTiles(const Shape& shape, const Tiles& tiles,
                                   const std::vector<std::optional<Tensor>>& pieces) {
  PODSIM_RETURN_IF_ERROR(ValidateShape(shape));
  PODSIM_ASSIGN_OR_RETURN(const auto holders, FindHolders(shape, tiles, pieces));
  if (holders.empty()) return Refuse(Reason::kInvalidSharding, "no device holds a tile");
  const DType dtype = pieces[holders.begin()->second]->dtype();
  bool has_values = true;
  for (const auto& [tile, device] : holders) {
    if (pieces[device]->dtype() != dtype) {
      return Refuse(Reason::kInvalidTensor, "device ", device, " gives ",
                    NameOf(pieces[device]->dtype()), ", and another ", NameOf(dtype));
    }
    has_values &= pieces[device]->has_values();
  }
  PODSIM_RETURN_IF_ERROR(CheckGrid(tiles, shape));
  if (!has_values) return Tensor::ShapeOnly(dtype, shape);
  Bytes bytes(Product(shape) * SizeOf(dtype));
  for (const auto& [tile, device] : holders) {
    CopyBox({pieces[device]->bytes().data(), tile.second, Shape(shape.size())},
            {bytes.data(), shape, tile.first}, tile.second, SizeOf(dtype));
  }
  return Tensor::FromBytes(dtype, shape, std::move(bytes));
}

}  // namespace podsim
