#include "podsim/sim/sharding/sharding.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/xla/device_grid.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidSharding(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidSharding, pieces...);
}

}  // namespace

Sharding Sharding::Maximal(int device) {
  Sharding sharding;
  sharding.kind_ = Kind::kMaximal;
  sharding.devices_ = {device};
  return sharding;
}

absl::StatusOr<Sharding> Sharding::Tiled(Shape grid, std::vector<int> devices, int64_t copies) {
  Shape places = grid;
  if (copies != 1) places.push_back(copies);
  if (const absl::Status status = CheckDeviceGrid(places); !status.ok()) {
    return InvalidSharding("the tile grid ", status.message());
  }
  if (Product(places) != std::ssize(devices)) {
    return InvalidSharding("the tile grid ", Bracketed(places), " needs ",
                           Counted(Product(places), "device"), ", but the sharding lists ",
                           devices.size());
  }
  std::vector<int> sorted = devices;
  std::sort(sorted.begin(), sorted.end());
  if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end()); twice != sorted.end()) {
    return InvalidSharding("the sharding lists device ", *twice, " twice");
  }
  Sharding sharding;
  sharding.kind_ = Kind::kTiled;
  sharding.grid_ = std::move(grid);
  sharding.devices_ = std::move(devices);
  sharding.copies_ = copies;
  return sharding;
}

absl::StatusOr<Sharding> Sharding::Named(const DeviceMesh& mesh, const PartitionSpec& spec) {
  std::vector<std::string> used;
  for (const auto& entry : spec) used.insert(used.end(), entry.begin(), entry.end());
  // Each group holds one whole copy of the tensor.
  PODSIM_ASSIGN_OR_RETURN(const DeviceGroups copies, mesh.GroupsAlong(used));
  Shape grid;
  for (const auto& entry : spec) {
    int64_t& tiles = grid.emplace_back(1);
    for (const std::string& axis : entry) {
      const auto position = std::ranges::find(mesh.axes, axis) - mesh.axes.begin();
      // GroupsAlong has refused an unknown axis.
      PODSIM_CHECK(position < std::ssize(mesh.shape));
      tiles *= mesh.shape[position];
    }
  }
  std::vector<int> devices;
  for (size_t tile = 0; tile < copies[0].size(); ++tile) {
    for (const std::vector<int>& copy : copies) devices.push_back(copy[tile]);
  }
  PODSIM_ASSIGN_OR_RETURN(Sharding sharding,
                          Tiled(std::move(grid), std::move(devices), std::ssize(copies)));
  sharding.kind_ = Kind::kNamed;
  return sharding;
}

std::string Sharding::ToString() const {
  if (kind_ == Kind::kReplicated) return "{replicated}";
  if (kind_ == Kind::kMaximal) return Cat("{maximal device=", devices_[0], "}");
  if (kind_ == Kind::kPlaced) {
    std::string text;
    for (const std::optional<int64_t>& cut : cuts_) Append(text, cut ? Cat("S(", *cut, ")") : "R");
    return text;
  }
  const bool is_shared = copies_ > 1 || grid_.empty();
  Shape places = grid_;
  if (is_shared) places.push_back(copies_);
  const bool counts_up = devices_ == CountUp(std::ssize(devices_));
  return Cat("{devices=[", Join(places, ","), "]",
             counts_up ? Cat("<=[", devices_.size(), "]") : Join(devices_, ","),
             is_shared ? " last_tile_dim_replicate}" : "}");
}

absl::Status Sharding::CheckFits(const Shape& shape, int device_count) const {
  PODSIM_RETURN_IF_ERROR(ValidateShape(shape));
  if (device_count < 0) return InvalidSharding("there cannot be ", device_count, " devices");
  for (const int device : devices_) {
    if (device >= 0 && device < device_count) continue;
    return InvalidSharding("the sharding names device ", device, ", but there are only ",
                           Counted(device_count, "device"), ", numbered from 0");
  }
  if (kind_ == Kind::kPlaced) return absl::OkStatus();
  const bool is_tiled = kind_ == Kind::kTiled;
  const bool suits_rank = is_tiled ? grid_.size() == shape.size() : grid_.size() <= shape.size();
  if (!suits_rank) {
    return InvalidSharding("the sharding splits ", Counted(std::ssize(grid_), "dimension"),
                           ", but the shape ", Bracketed(shape), " has ", shape.size(),
                           is_tiled && grid_.size() == shape.size() + 1
                               ? "\n  If the last one counts copies, add last_tile_dim_replicate."
                               : "");
  }
  if (is_tiled && std::ssize(devices_) != device_count) {
    return InvalidSharding(
        "the sharding uses ", devices_.size(), " of ", device_count,
        " devices, and XLA needs it to use all\n  Replicate tiles over the rest, or "
        "choose the devices with \"devices\".");
  }
  if (kind_ != Kind::kNamed) return absl::OkStatus();
  for (size_t i = 0; i < grid_.size(); ++i) {
    if (shape[i] % grid_[i] == 0) continue;
    return InvalidSharding("dimension ", i, " has size ", shape[i],
                           ", which does not divide into the ", grid_[i],
                           " parts of its mesh axes\n  Pad it to ", RoundUp(shape[i], grid_[i]),
                           ", or leave it unsplit.");
  }
  return absl::OkStatus();
}

absl::StatusOr<Tiles> Sharding::TilesOf(const Shape& shape, int device_count) const {
  PODSIM_RETURN_IF_ERROR(CheckFits(shape, device_count));
  if (kind_ == Kind::kPlaced) return TilesByPlacements(shape, device_count);
  Tile tile{Shape(shape.size()), shape};
  if (kind_ == Kind::kReplicated) return Tiles(device_count, tile);
  Tiles tiles(device_count);
  Shape index(grid_.size());
  auto device = devices_.begin();
  do {
    for (size_t i = 0; i < grid_.size(); ++i) {
      const int64_t padded = CeilDivide(shape[i], grid_[i]);
      tile.offset[i] = std::min(SaturatingMultiply(index[i], padded), shape[i]);
      tile.shape[i] = std::min(padded, shape[i] - tile.offset[i]);
    }
    for (int64_t copy = 0; copy < copies_; ++copy) {
      PODSIM_CHECK(device != devices_.end() && !tiles[*device]);
      tiles[*device] = tile;
      ++device;
    }
  } while (NextIndex(grid_, index));
  PODSIM_CHECK(device == devices_.end());
  return tiles;
}

}  // namespace podsim
