// Dimension-order routes: x, then y, then z, each the shorter way round. On a twisted torus the
// ways round are chosen together, for the fewest links in all.
#pragma once

#include <optional>
#include <vector>

#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/topology/hardware/twisted_torus.h"

namespace podsim {

class TorusRoutes {
 public:
  explicit TorusRoutes(const Topology& topology);

  // False for devices that no lattice of links joins. Faults are the caller's to check.
  bool Find(int from, int to, Route& route) const;
  // The route that is as short, and goes the other way round each ring that it crosses half of.
  // False if it crosses half of none.
  bool FindOtherWayRound(int from, int to, Route& route) const;

 private:
  static constexpr int kMostAxes = 6;
  struct Hop {
    int channel = -1;
    int device = -1;
  };
  struct Place {
    // Into `slices_`, or -1 for a device without coords.
    int slice = -1;
    std::array<int, kMostAxes> at{};
    // To the first core of the chip, which has its links.
    Hop first_core;
  };
  struct Slice {
    std::array<int, kMostAxes> sizes{};
    std::array<bool, kMostAxes> wraps{};
    std::optional<TwistedTorus> twisted;
    // Its ShortestRoutes().
    std::vector<TwistedTorus::Coords> twisted_routes;
  };

  void AddChannel(const Topology& topology, int channel);
  // The links to take along each axis, and a negative number for downwards.
  std::array<int, kMostAxes> StepsBetween(const Place& start, const Place& end) const;
  bool Walk(int from, int to, const std::array<int, kMostAxes>& steps, Route& route) const;
  size_t HopIndex(int device, int axis, bool is_up) const {
    return (((static_cast<size_t>(device) * axes_) + axis) * 2) + (is_up ? 1 : 0);
  }

  int axes_ = 0;
  std::vector<Place> places_;
  std::vector<Slice> slices_;
  std::vector<Hop> hops_;
};

}  // namespace podsim
