#include "podsim/sim/topology/internal/twisted_torus.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdlib>

#include "absl/container/inlined_vector.h"

#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/base/internal/random.h"

namespace podsim {

std::optional<TwistedTorus> TwistedTorus::OfShape(const Coords& shape) {
  // Only the links between whole cubes go through optical switches, and can be rewired.
  constexpr int kCubeSide = 4;
  const auto [least, most] = std::ranges::minmax(shape);
  const bool has_two_sides =
      std::ranges::count(shape, least) + std::ranges::count(shape, most) == 3;
  if (least % kCubeSide != 0 || most != 2 * least || !has_two_sides) return std::nullopt;
  return TwistedTorus(shape, least);
}

TwistedTorus::Coords TwistedTorus::Wrapped(Coords place) const {
  const auto modulo = [](int number, int size) { return ((number % size) + size) % size; };
  int wraps = 0;
  for (int axis = 0; axis < 3; ++axis) {
    if (!IsShort(axis)) continue;
    const int inside = modulo(place[axis], short_side_);
    wraps += (place[axis] - inside) / short_side_;
    place[axis] = inside;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (!IsShort(axis)) place[axis] = modulo(place[axis] + (wraps * short_side_), shape_[axis]);
  }
  return place;
}

TwistedTorus::Coords TwistedTorus::Next(Coords chip, int axis) const {
  ++chip[axis];
  return Wrapped(chip);
}

// A shortest route wraps round each axis at most once, up or down. Wraps of short axes move the
// target along the long ones by k, so on every axis the steps differ from the plain difference by
// a multiple of k. All such steps are tried. Equal routes are chosen by a hash of their ends,
// which spreads flows over them.
TwistedTorus::Coords TwistedTorus::Steps(const Coords& from, const Coords& to) const {
  std::array<absl::InlinedVector<int, 3>, 3> choices;
  uint64_t hash = 0;
  for (int axis = 0; axis < 3; ++axis) {
    for (int sides = -2; sides <= 2; ++sides) {
      const int steps = to[axis] - from[axis] + (sides * short_side_);
      if (std::abs(steps) <= short_side_) choices[axis].push_back(steps);
    }
    hash = Mix(Mix(hash, from[axis]), to[axis]);
  }
  absl::InlinedVector<Coords, 8> shortest;
  int least = INT_MAX;
  for (const int x : choices[0]) {
    for (const int y : choices[1]) {
      for (const int z : choices[2]) {
        const int length = std::abs(x) + std::abs(y) + std::abs(z);
        if (length > least || Wrapped({from[0] + x, from[1] + y, from[2] + z}) != to) continue;
        if (length < least) shortest.clear();
        least = length;
        shortest.push_back({x, y, z});
      }
    }
  }
  PODSIM_CHECK(!shortest.empty());
  return shortest[hash % shortest.size()];
}

}  // namespace podsim
