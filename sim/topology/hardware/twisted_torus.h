// A twisted torus is a slice of k x k x 2k or k x 2k x 2k chips, in any order of axes. A link that
// wraps round a short axis also moves k places along every long axis. Google's TPU v4 paper
// (Jouppi et al., 2023) describes it.
#pragma once

#include <array>
#include <optional>
#include <vector>

namespace podsim {

class TwistedTorus {
 public:
  using Coords = std::array<int, 3>;

  // Empty for a shape that cannot be twisted.
  static std::optional<TwistedTorus> OfShape(const Coords& shape);

  const Coords& shape() const { return shape_; }
  int short_side() const { return short_side_; }
  bool IsShort(int axis) const { return shape_[axis] == short_side_; }

  // The chip one link up the axis.
  Coords Next(Coords chip, int axis) const;
  // The torus looks the same from every chip, so a route depends only on the offset between its
  // ends. Offsets are numbered from 0 to the number of chips.
  int OffsetBetween(const Coords& from, const Coords& to) const;
  // By offset: how many links a shortest route takes along each axis, negative for downwards.
  std::vector<Coords> ShortestRoutes() const;

 private:
  TwistedTorus(const Coords& shape, int short_side) : shape_(shape), short_side_(short_side) {}

  // The chip that a place outside the box stands for.
  Coords Wrapped(Coords place) const;

  Coords shape_;
  int short_side_;
};

}  // namespace podsim
