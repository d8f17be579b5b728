#include "podsim/sim/topology/internal/host_coords.h"

#include <algorithm>
#include <climits>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

constexpr size_t kSpaceAxes = 3;

}  // namespace

CoordsList ReadCoordsList(Json list, int count) {
  if (std::ssize(list.Elements()) != count)
    list.FailExpecting(Cat("a list of x, y and z for each of the ", Counted(count, "device")));
  CoordsList all;
  for (const Json coords : list) {
    if (coords.Elements().size() == 0 || coords.size() > kSpaceAxes)
      coords.FailExpecting("x, and perhaps y and z");
    all.push_back(ListCodec<int, IndexCodec>::Read(coords));
    all.back().resize(kSpaceAxes);
  }
  return all;
}

CoordsList GridCoords(const std::vector<int>& dims) {
  CoordsList all(Product(dims), std::vector<int>(std::max(kSpaceAxes, dims.size())));
  for (int point = 0; point < std::ssize(all); ++point) {
    int rest = point;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      all[point][axis] = rest % dims[axis];
      rest /= dims[axis];
    }
  }
  return all;
}

CoordsList OnNthHost(CoordsList first, const std::vector<int>& host_grid, int nth) {
  const std::vector<int> grid = host_grid.empty() ? std::vector{1, 1, INT_MAX} : host_grid;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    const auto along = [&](const std::vector<int>& coords) { return coords[axis]; };
    const auto [least, most] = std::ranges::minmax(first, {}, along);
    const int64_t offset = (int64_t{most[axis]} - least[axis] + 1) * (nth % grid[axis]);
    for (std::vector<int>& coords : first)
      coords[axis] = static_cast<int>(std::min<int64_t>(coords[axis] + offset, limits::kDeviceId));
    nth /= grid[axis];
  }
  return first;
}

}  // namespace podsim
