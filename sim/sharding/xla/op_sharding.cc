#include "podsim/sim/sharding/xla/op_sharding.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/sharding/xla/device_grid.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidProto(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidSharding, pieces...);
}

absl::StatusOr<std::vector<int>> DevicesOf(const OpSharding& proto) {
  if (proto.iota_reshape_dims.empty()) return proto.tile_assignment_devices;
  if (!proto.tile_assignment_devices.empty()) {
    return InvalidProto("give tile_assignment_devices or iota_reshape_dims, not both");
  }
  auto devices = IotaDevices(proto.iota_reshape_dims, proto.iota_transpose_perm);
  return devices.ok() ? devices : InvalidProto(devices.status().message());
}

}  // namespace

absl::StatusOr<Sharding> OpSharding::ToSharding() const {
  if (type == Type::kReplicated) return Sharding();
  if (type == Type::kTuple) return InvalidProto("a tuple sharding does not apply to one tensor");
  if (type == Type::kManual || type == Type::kUnknown ||
      std::count(last_tile_dims.begin(), last_tile_dims.end(), Type::kManual) > 0) {
    return Refuse(
        Reason::kUnsupported,
        "a manual, unreduced or unknown sharding does not say where the parts of a tensor lie");
  }
  PODSIM_ASSIGN_OR_RETURN(std::vector<int> devices, DevicesOf(*this));
  if (devices.size() == 1)
    return type == Type::kMaximal ? Sharding::Maximal(devices[0]) : Sharding();
  if (type == Type::kMaximal) {
    return InvalidProto("a maximal sharding names one device, not ", devices.size());
  }
  const size_t shared = last_tile_dims.size() + (replicate_on_last_tile_dim ? 1 : 0);
  const bool is_marked_twice = replicate_on_last_tile_dim && !last_tile_dims.empty();
  const bool all_replicate =
      std::ranges::count(last_tile_dims, Type::kReplicated) == std::ssize(last_tile_dims);
  if (is_marked_twice || !all_replicate || shared > tile_assignment_dimensions.size()) {
    return InvalidProto(
        "the last tile dimensions must be REPLICATED ones of the grid, marked one way");
  }
  if (const absl::Status status = CheckDeviceGrid(tile_assignment_dimensions); !status.ok()) {
    return InvalidProto("the tile grid ", status.message());
  }
  Shape grid = tile_assignment_dimensions;
  grid.resize(grid.size() - shared);
  // XLA takes a single tile as replicated, whatever devices it lists.
  if (Product(grid) == 1 && Product(tile_assignment_dimensions) == std::ssize(devices))
    return Sharding();
  const int64_t copies = Product(tile_assignment_dimensions) / Product(grid);
  return Sharding::Tiled(std::move(grid), std::move(devices), copies);
}

}  // namespace podsim
