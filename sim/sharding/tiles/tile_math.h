#pragma once

#include <optional>

#include "podsim/sim/sharding/sharding.h"

namespace podsim {

// Empty if they share no element.
std::optional<Tile> Overlap(const Tile& a, const Tile& b);
// The part, with its offset counted from the start of `whole`.
Tile Within(Tile part, const Tile& whole);

absl::Status CheckInside(const Tile& tile, const Shape& shape);
// Refuses tiles that are not, as a sharding's are, the cells of a grid over the whole shape.
absl::Status CheckGrid(const Tiles& tiles, const Shape& shape);

}  // namespace podsim
