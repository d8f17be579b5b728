#include "podsim/sim/runtime/layout_quality.h"

#include <algorithm>

#include "absl/types/span.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/core/engine.h"
#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/runtime/collective.h"
#include "podsim/sim/runtime/simulation/simulation.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {
namespace {

DeviceGroups GroupsAlong(size_t axis, const Shape& shape, const std::vector<int>& ids) {
  const int64_t stride = Product(absl::MakeConstSpan(shape).subspan(axis + 1));
  DeviceGroups groups(ids.size() / shape[axis]);
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    // A group is named by the place on the axes before this one, and that on the axes after it.
    const int64_t outer = i / stride / shape[axis];
    const int64_t inner = i % stride;
    groups[(outer * stride) + inner].push_back(ids[i]);
  }
  return groups;
}

void CountHops(const DeviceGroups& groups, Engine& engine, AxisQuality& quality) {
  int64_t total = 0;
  int most = 0;
  Route route;
  for (const std::vector<int>& group : groups) {
    for (size_t i = 0; i < group.size(); ++i) {
      const int from = *engine.topology().IndexOfId(group[i]);
      const int to = *engine.topology().IndexOfId(group[(i + 1) % group.size()]);
      const bool has_route = engine.network().router().Find(from, to, route);
      if (!has_route) return;
      total += std::ssize(route);
      most = std::max(most, static_cast<int>(route.size()));
    }
  }
  quality.mean_hops =
      static_cast<double>(total) / static_cast<double>(groups.size() * groups[0].size());
  quality.most_hops = most;
}

}  // namespace

absl::StatusOr<std::vector<AxisQuality>> RateAxes(const Topology& topology, const Shape& shape,
                                                  const std::vector<int>& ids, int64_t bytes) {
  PODSIM_RETURN_IF_ERROR(ValidateShape(shape));
  if (ids.empty() || Product(shape) != std::ssize(ids)) {
    return Refuse(Reason::kInvalidMesh, "the shape ", Bracketed(shape), " does not hold ",
                  Counted(std::ssize(ids), "device"));
  }
  for (const int id : ids) PODSIM_RETURN_IF_ERROR(topology.Find(id).status());
  std::vector<AxisQuality> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      axes.push_back({1, 0, 0, Duration(0)});
      continue;
    }
    Simulation simulation(topology, {});
    const CollectiveRequest request{.groups = GroupsAlong(axis, shape, ids), .bytes = bytes};
    AxisQuality& quality = axes.emplace_back(AxisQuality{.size = shape[axis]});
    CountHops(request.groups, simulation.engine, quality);
    if (const auto result = RunCollectiveIn(simulation, request); result.ok())
      quality.all_reduce_time = result->time;
  }
  return axes;
}

}  // namespace podsim
