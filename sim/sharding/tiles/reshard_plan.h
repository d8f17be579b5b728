// What must move to turn one sharding into another.
#pragma once

#include <vector>

#include "podsim/sim/sharding/sharding.h"

namespace podsim {

// A part of the tensor that a device needs. If it holds that part already, `from` is itself.
struct TileMove {
  int from = 0;
  int to = 0;
  Tile part;
};

// `from` are the tiles of a sharding, which form a grid. Holders of one tile take turns to send,
// and one with the receiver's value in `hosts` is preferred. All three are by device.
absl::StatusOr<std::vector<TileMove>> PlanReshard(const Tiles& from, const Tiles& to,
                                                  const std::vector<int>& hosts);

}  // namespace podsim
