#pragma once

#include "podsim/sim/sharding/sharding.h"
#include "podsim/tests/support.h"

namespace podsim {

inline Shape DrawShape() {
  Shape shape(Draw(0, 3));
  for (int64_t& size : shape) size = Draw(0, 9);
  return shape;
}

inline Sharding DrawSharding(size_t rank, int devices) {
  if (Draw(0, 7) == 0) return Sharding::Maximal(Draw(0, devices - 1));
  Shape grid(rank);
  int copies = devices;
  for (int64_t& tiles : grid) {
    for (tiles = Draw(1, copies); copies % tiles != 0;) --tiles;
    copies /= static_cast<int>(tiles);
  }
  return Sharding::Tiled(grid, DrawPermutation(devices), copies).value();
}

}  // namespace podsim
