// The constructor sorts the topology's channels into a table by device, axis and direction. A route
// then works out how many steps to take along each axis, and reads each hop from the table.
#include "podsim/sim/engine/internal/torus_routes.h"

#include "podsim/sim/topology/hardware/slice_shapes.h"

namespace podsim {
namespace {

template <typename Place>
TwistedTorus::Coords ChipAt(const Place& place) {
  return {place.at[0], place.at[1], place.at[2]};
}

}  // namespace

TorusRoutes::TorusRoutes(const Topology& topology) : places_(topology.device_count()) {
  std::map<int, int> slice_numbers;
  for (int index = 0; index < topology.device_count(); ++index) {
    const DeviceSpec& device = topology.device(index);
    const int rank = static_cast<int>(device.coords.size());
    if (rank == 0 || rank > kMostAxes) continue;
    axes_ = std::max(axes_, rank);
    Place& place = places_[index];
    place.slice = slice_numbers.try_emplace(device.slice, slice_numbers.size()).first->second;
    slices_.resize(slice_numbers.size());
    for (int axis = 0; axis < rank; ++axis) {
      int& size = slices_[place.slice].sizes[axis];
      place.at[axis] = device.coords[axis];
      size = std::max(size, place.at[axis] + 1);
    }
  }
  for (const auto& [number, torus] : TwistedSlices(topology.spec())) {
    Slice& slice = slices_[slice_numbers.at(number)];
    slice.twisted = torus;
    slice.twisted_routes = torus.ShortestRoutes();
  }
  hops_.resize(HopIndex(topology.device_count(), 0, false));
  for (int channel = 0; channel < 2 * std::ssize(topology.links()); ++channel) {
    const Link& link = topology.links()[channel / 2];
    const bool joins_devices = std::max(link.from, link.to) < topology.device_count();
    if (joins_devices && !link.one_way) AddChannel(topology, channel);
  }
}

void TorusRoutes::AddChannel(const Topology& topology, int channel) {
  const int source = SourceOf(topology, channel);
  const Hop hop{channel, TargetOf(topology, channel)};
  Place& from = places_[source];
  const Place& to = places_[hop.device];
  if (from.slice < 0 || from.slice != to.slice) return;
  int differing = 0;
  int axis = 0;
  for (int i = 0; i < axes_; ++i) {
    if (from.at[i] == to.at[i]) continue;
    ++differing;
    axis = i;
  }
  const bool leads_to_first_core = differing == 0 && topology.device(source).core_on_chip > 0 &&
                                   topology.device(hop.device).core_on_chip == 0;
  if (leads_to_first_core) from.first_core = hop;
  Slice& slice = slices_[from.slice];
  if (slice.twisted) {
    for (int i = 0; i < 3; ++i) {
      if (slice.twisted->Next(ChipAt(from), i) == ChipAt(to))
        hops_[HopIndex(source, i, /*is_up=*/true)] = hop;
      if (slice.twisted->Next(ChipAt(to), i) == ChipAt(from))
        hops_[HopIndex(source, i, /*is_up=*/false)] = hop;
    }
    return;
  }
  if (differing != 1) return;
  const int step = to.at[axis] - from.at[axis];
  if (std::abs(step) == 1) {
    hops_[HopIndex(source, axis, step > 0)] = hop;
  } else if (std::abs(step) == slice.sizes[axis] - 1) {
    // A wrap-around link: going up from the last place arrives at the first.
    hops_[HopIndex(source, axis, step < 0)] = hop;
    slice.wraps[axis] = true;
  }
}

std::array<int, TorusRoutes::kMostAxes> TorusRoutes::StepsBetween(const Place& start,
                                                                  const Place& end) const {
  const Slice& slice = slices_[start.slice];
  if (slice.twisted) {
    const int offset = slice.twisted->OffsetBetween(ChipAt(start), ChipAt(end));
    const auto [x, y, z] = slice.twisted_routes[offset];
    return {x, y, z};
  }
  std::array<int, kMostAxes> all_steps{};
  for (int axis = 0; axis < axes_; ++axis) {
    int steps = end.at[axis] - start.at[axis];
    const int size = slice.sizes[axis];
    // At exactly half way a route goes up, except that from the middle to 0, as SimGrid's does.
    const bool is_tie = 2 * steps == -size && end.at[axis] != 0;
    const bool is_shorter_round = 2 * std::abs(steps) > size;
    if (slice.wraps[axis] && (is_shorter_round || is_tie)) steps += steps < 0 ? size : -size;
    all_steps[axis] = steps;
  }
  return all_steps;
}

bool TorusRoutes::Find(int from, int to, Route& route) const {
  const Place& start = places_[from];
  const Place& end = places_[to];
  if (start.slice < 0 || start.slice != end.slice) return false;
  return Walk(from, to, StepsBetween(start, end), route);
}

bool TorusRoutes::FindOtherWayRound(int from, int to, Route& route) const {
  const Place& start = places_[from];
  const Place& end = places_[to];
  if (start.slice < 0 || start.slice != end.slice) return false;
  const Slice& slice = slices_[start.slice];
  if (slice.twisted) return false;
  std::array<int, kMostAxes> steps = StepsBetween(start, end);
  bool has_tie = false;
  for (int axis = 0; axis < axes_; ++axis) {
    if (!slice.wraps[axis] || 2 * std::abs(steps[axis]) != slice.sizes[axis]) continue;
    steps[axis] = -steps[axis];
    has_tie = true;
  }
  return has_tie && Walk(from, to, steps, route);
}

bool TorusRoutes::Walk(int from, int to, const std::array<int, kMostAxes>& steps,
                       Route& route) const {
  const Place& start = places_[from];
  const Place& end = places_[to];
  int device = from;
  const auto take = [&](const Hop& hop) {
    route.push_back(hop.channel);
    device = hop.device;
  };
  if (start.first_core.channel >= 0) take(start.first_core);
  for (int axis = 0; axis < axes_; ++axis) {
    for (int left = std::abs(steps[axis]); left > 0; --left) {
      const Hop& hop = hops_[HopIndex(device, axis, steps[axis] > 0)];
      if (hop.channel < 0) return false;
      take(hop);
    }
  }
  if (device == end.first_core.device) take({ReverseOf(end.first_core.channel), to});
  return device == to;
}

}  // namespace podsim
