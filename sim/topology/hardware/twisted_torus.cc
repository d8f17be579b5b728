#include "podsim/sim/topology/hardware/twisted_torus.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

// Links taken down and up x, then y, then z.
using DirectionLoads = std::array<int64_t, 6>;

int LinksOf(const TwistedTorus::Coords& route) {
  return std::abs(route[0]) + std::abs(route[1]) + std::abs(route[2]);
}

DirectionLoads WithRoute(DirectionLoads loads, const TwistedTorus::Coords& route) {
  for (int axis = 0; axis < 3; ++axis)
    loads[(2 * axis) + (route[axis] > 0 ? 1 : 0)] += std::abs(route[axis]);
  return loads;
}

int64_t SumOfSquares(const DirectionLoads& loads) {
  return std::inner_product(loads.begin(), loads.end(), loads.begin(), int64_t{0});
}

}  // namespace

std::optional<TwistedTorus> TwistedTorus::OfShape(const Coords& shape) {
  // Only the links between whole cubes go through optical switches, and can be rewired.
  constexpr int kCubeSide = 4;
  // Far beyond any pod, and a bound on the table of routes.
  constexpr int kLongestSide = 64;
  const auto [least, most] = std::ranges::minmax(shape);
  const bool has_two_sides =
      std::ranges::count(shape, least) + std::ranges::count(shape, most) == 3;
  if (most > kLongestSide) return std::nullopt;
  if (least % kCubeSide != 0 || most != 2 * least || !has_two_sides) return std::nullopt;
  return TwistedTorus(shape, least);
}

// Each wrap around a short axis also moves k chips along every long axis: that is the twist.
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

int TwistedTorus::OffsetBetween(const Coords& from, const Coords& to) const {
  const auto [x, y, z] = Wrapped({to[0] - from[0], to[1] - from[1], to[2] - from[2]});
  return x + (shape_[0] * (y + (shape_[1] * z)));
}

// 2k links along any axis lead back to the start, so a shortest route takes at most k along each.
// All such routes are tried. Where several are equally short, the one is taken that best evens out
// the load that an all-to-all puts on the six directions.
std::vector<TwistedTorus::Coords> TwistedTorus::ShortestRoutes() const {
  const int k = short_side_;
  std::vector<std::vector<Coords>> shortest(Product(shape_));
  for (int x = -k; x <= k; ++x) {
    for (int y = -k; y <= k; ++y) {
      for (int z = -k; z <= k; ++z) {
        const Coords route = {x, y, z};
        std::vector<Coords>& equals = shortest[OffsetBetween({}, route)];
        if (!equals.empty() && LinksOf(route) < LinksOf(equals[0])) equals.clear();
        if (equals.empty() || LinksOf(route) == LinksOf(equals[0])) equals.push_back(route);
      }
    }
  }
  DirectionLoads loads = {};
  std::vector<Coords> routes;
  for (const std::vector<Coords>& equals : shortest) {
    PODSIM_CHECK(!equals.empty());
    const auto unevenness = [&](const Coords& route) {
      return SumOfSquares(WithRoute(loads, route));
    };
    routes.push_back(std::ranges::min(equals, {}, unevenness));
    // Offsets with one route load all directions alike, so only the choices are weighed.
    if (equals.size() > 1) loads = WithRoute(loads, routes.back());
  }
  return routes;
}

}  // namespace podsim
