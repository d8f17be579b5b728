// On a twisted torus, k links along a short axis do not close a ring: they end k places along the
// long axes. The ring closes after 2k links, and so takes in two lines. A lane that leads with a
// short axis therefore crosses that ring of 2k first, and then what is left: the first long axis
// at half its length, and the others whole. Those later stages carry 1/2k of the data.
#include "podsim/sim/runtime/collectives/twisted_grid.h"

#include <algorithm>
#include <map>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/topology/hardware/slice_shapes.h"

namespace podsim {
namespace {

// By each of the grid's axes that a lane led by `short_axis` cannot use, the one in its place.
std::map<int, Grid::Axis> AxesOfTwistedLane(const Grid& grid, int short_axis,
                                            const std::vector<int>& long_axes) {
  const int k = grid.axes[short_axis].size;
  const std::vector<int>& along_first_long = grid.axes[long_axes[0]].coords;
  std::map<int, Grid::Axis> axes = {{short_axis, {.size = 2 * k}}};
  for (const int axis : long_axes) axes[axis].size = axis == long_axes[0] ? k : 2 * k;
  for (auto& [replaced, axis] : axes) {
    for (size_t member = 0; member < along_first_long.size(); ++member) {
      const bool is_on_second_line = along_first_long[member] >= k;
      const int place = grid.axes[replaced].coords[member] + (is_on_second_line ? k : 0);
      axis.coords.push_back(place % axis.size);
    }
  }
  return axes;
}

}  // namespace

void FollowTwist(const Topology& topology, const std::vector<int>& members,
                 const std::vector<std::optional<int>>& torus_axes, Grid& grid) {
  PODSIM_CHECK(torus_axes.size() == 3);
  const TwistedTorus torus = TwistedSlices(topology.spec()).at(topology.device(members[0]).slice);
  std::vector<int> short_axes;
  std::vector<int> long_axes;
  for (int axis = 0; axis < 3; ++axis) {
    const std::optional<int> crossed = torus_axes[axis];
    const bool is_whole = crossed && grid.axes[*crossed].size == torus.shape()[axis];
    // The twisted rings leave a group that does not span the long axes.
    if (!is_whole && !torus.IsShort(axis)) return;
    if (!is_whole) continue;
    std::vector<int>& axes = torus.IsShort(axis) ? short_axes : long_axes;
    axes.push_back(*crossed);
  }
  const auto is_of_torus = [&](int axis) { return std::ranges::count(torus_axes, axis) > 0; };
  std::map<int, std::vector<Grid::Lane*>> lanes_led_by;
  for (Grid::Lane& lane : grid.lanes) {
    const int leading_axis = *std::ranges::find_if(lane.axis_order, is_of_torus);
    lanes_led_by[leading_axis].push_back(&lane);
  }
  for (const int short_axis : short_axes) {
    for (auto& [replaced, axis] : AxesOfTwistedLane(grid, short_axis, long_axes)) {
      const int added = static_cast<int>(grid.axes.size());
      grid.axes.push_back(std::move(axis));
      for (Grid::Lane* lane : lanes_led_by[short_axis])
        std::ranges::replace(lane->axis_order, replaced, added);
    }
  }
}

}  // namespace podsim
