// Which part of a tensor each device holds, as XLA, JAX and PyTorch's DTensor say it:
//
//   Sharding rows = *Sharding::Parse("{devices=[2,1]0,1}");
//   Tiles tiles = *rows.TilesOf({8, 4}, /*device_count=*/2);  // tiles[1]->offset is {4, 0}.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {

// A box within a tensor. Its shape leaves out any padding, and so may be empty.
struct Tile {
  Shape offset;
  Shape shape;

  bool IsInside(const Shape& whole) const;
  bool operator==(const Tile&) const = default;
};

// By device. A device that holds nothing has no tile.
using Tiles = std::vector<std::optional<Tile>>;

// For each dimension of a tensor, the mesh axes that split it, the first of them major.
using PartitionSpec = std::vector<std::vector<std::string>>;

class Sharding {
 public:
  enum class Kind : uint8_t { kReplicated, kMaximal, kTiled, kNamed, kPlaced };

  // Every device holds the whole tensor.
  Sharding() = default;
  // One device holds the whole tensor.
  static Sharding Maximal(int device);
  // `devices` fill the grid row-major, `copies` of them to each tile. Uneven tiles are padded.
  static absl::StatusOr<Sharding> Tiled(Shape grid, std::vector<int> devices, int64_t copies = 1);
  // Uneven tiles are refused, and devices outside the mesh hold nothing.
  static absl::StatusOr<Sharding> Named(const DeviceMesh& mesh, const PartitionSpec& spec);
  // DTensor's: one such as "Shard(0)" or "Replicate()" for each axis. Tiles may be uneven.
  static absl::StatusOr<Sharding> Placed(const DeviceMesh& mesh,
                                         const std::vector<std::string>& placements);
  // XLA's text, or Shardy's `#sdy.sharding<...>` with its mesh inline or declared before it.
  static absl::StatusOr<Sharding> Parse(std::string_view text);

  Kind kind() const { return kind_; }
  // Tiles along each dimension. A named sharding leaves out the dimensions after its spec. Of
  // placements, it is the mesh's shape.
  const Shape& grid() const { return grid_; }
  const std::vector<int>& devices() const { return devices_; }

  // XLA's text. It parses back to an equal value, but that a named sharding becomes a tiled one.
  // Placements have no such text, and give PyTorch's.
  std::string ToString() const;

  // For the devices 0 to device_count - 1. Refuses a sharding that does not suit them or the shape.
  absl::StatusOr<Tiles> TilesOf(const Shape& shape, int device_count) const;

  bool operator==(const Sharding&) const = default;

 private:
  absl::Status CheckFits(const Shape& shape, int device_count) const;
  absl::StatusOr<Tiles> TilesByPlacements(const Shape& shape, int device_count) const;

  Kind kind_ = Kind::kReplicated;
  Shape grid_;
  std::vector<int> devices_;
  int64_t copies_ = 1;
  // Of placements, by axis: the dimension that it cuts.
  std::vector<std::optional<int64_t>> cuts_;
};

// What each tile holds. Devices with one tile share its values.
absl::StatusOr<std::vector<std::optional<Tensor>>> SplitTensor(const Tensor& tensor,
                                                               const Tiles& tiles);

// The inverse of SplitTensor, for the tiles of any sharding. Refuses pieces of the wrong shape or
// dtype, and copies of a tile that differ.
absl::StatusOr<Tensor> ConcatTiles(const Shape& shape, const Tiles& tiles,
                                   const std::vector<std::optional<Tensor>>& pieces);

}  // namespace podsim
