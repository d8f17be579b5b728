// The coords of the devices of equal hosts. Each host holds a box of them, and the boxes fill a
// grid.
#pragma once

#include <vector>

#include "podsim/sim/base/json/json.h"

namespace podsim {

using CoordsList = std::vector<std::vector<int>>;

// Each has x, y and z. Throws BadInput unless there are `count`.
CoordsList ReadCoordsList(Json list, int count);
// Of the points of a grid whose first dimension varies fastest. Each has at least x, y and z.
CoordsList GridCoords(const std::vector<int>& dims);
// Moves the first host's coords to those of the nth. Without a grid, the hosts lie along z.
CoordsList OnNthHost(CoordsList first, const std::vector<int>& host_grid, int nth);

}  // namespace podsim
