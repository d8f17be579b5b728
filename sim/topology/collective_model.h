// How a machine's collective library, such as NCCL, performs. It times the algorithm `auto`:
//
//   time = launch + setup + hops * hop latency
//        + transfer + sqrt(ramp * transfer) + local copy
//   transfer = bytes on the busiest link / efficiency
//
// docs/calibration.md explains each term.

#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/base/quantity.h"

namespace podsim {

// A way to put data on the wire. The library takes whichever is fastest for the size.
struct Protocol {
  // Once for each collective.
  Duration setup{0};
  // What software adds to each hop, and further to a hop that leaves the fabric.
  Duration hop_latency{0};
  Duration network_hop_latency{0};
  // The share of a fabric link's bandwidth that carries data.
  double efficiency = 1;
  // What a pipeline loses to cutting its data into chunks. Small chunks each cost a fixed time, and
  // large ones are slow to fill it, so the best size costs sqrt(ramp * time of the transfer).
  Duration ramp{0};

  bool operator==(const Protocol&) const = default;
};

// How far measurements of this machine stand behind the figures.
enum class CalibrationReach : uint8_t { kNone, kFabric, kNetwork };

// A kind of collective that a model was fitted to, up to some size of group.
struct MeasuredCollective {
  // As in scenario files: "all_reduce".
  std::string op;
  int devices = 2;
  // Whether the group spanned several fabrics, and whether other groups ran beside it.
  bool across_network = false;
  bool concurrent = false;

  bool operator==(const MeasuredCollective&) const = default;
};

// The default latencies are those that NCCL plans with; the default shares are round guesses.
struct CollectiveModel {
  using Nanos = std::chrono::nanoseconds;

  Duration launch_overhead = Nanos(6600);
  Protocol ll{Nanos(0), Nanos(600), Nanos(2100), 0.25};
  Protocol ll128{Nanos(7400), Nanos(1900), Nanos(2100), 0.7};
  Protocol simple{Nanos(1800), Nanos(3400), Nanos(10600), 0.8};
  // For an all-reduce whose sums a fabric switch works out. Unset where switches cannot.
  std::optional<Protocol> in_switch;
  // The most rings at once, and the bytes a second at which each copies a device's own block.
  int channels = 16;
  double channel_bandwidth = 30e9;
  // The share of a PCIe or network link that carries data, under the most efficient protocol.
  double network_efficiency = 0.9;
  // Factors on a protocol's efficiency, for these two patterns.
  double tree_efficiency = 0.7;
  double all_to_all_efficiency = 1;
  CalibrationReach calibrated = CalibrationReach::kNone;
  // For sends, and the collectives that are made of them, such as all-to-all. Unset where they take
  // the same protocols as the others.
  std::optional<Protocol> point_to_point;
  // Factors on `network_efficiency`: for a ring, and for a send or a permute.
  double network_ring_efficiency = 1;
  double network_send_efficiency = 1;
  // What stands behind `calibrated`.
  std::vector<MeasuredCollective> measured;

  // As on TPUs.
  bool has_one_protocol() const { return ll == simple && ll128 == simple; }

  bool operator==(const CollectiveModel&) const = default;
};

}  // namespace podsim
