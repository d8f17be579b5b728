// The links of a topology as faults have left them.
#pragma once

#include <map>
#include <vector>

#include "absl/container/inlined_vector.h"

#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// A channel is one direction of a link: 2 * link forwards, and 2 * link + 1 backwards.
using Route = absl::InlinedVector<int, 6>;

// In thousandths of a byte a second. Integers make max-min shares independent of the order in
// which they are worked out, so that symmetric flows end at one instant.
using Rate = int64_t;
inline constexpr Rate kRatePerBytePerSecond = 1000;
// A byte, as a Rate times picoseconds.
inline constexpr double kRatePicosPerByte = 1e15;

struct LinkState {
  struct Channel {
    // Less while it is degraded. Both are 0 against a one-way link.
    Rate capacity;
    Rate healthy_capacity;
    Picos latency;
    bool is_down;
  };

  // Undoes every fault, and adds the topology's links that it lacks.
  void Heal(const Topology& topology);
  // Whether a cut or a partition keeps two devices apart, whatever links there are.
  bool Separates(int a, int b) const;

  Picos LatencyOf(const Route& route) const;
  // Whether any of its channels is down.
  bool Blocks(const Route& route) const;
  static Rate RateOf(double bytes_per_second);

  std::vector<Channel> channels;
  // Those that a fault has changed.
  std::vector<int> harmed;
  // By device.
  std::vector<bool> is_dead;
  std::vector<std::pair<int, int>> severed;
  // For each partition, which devices are inside it.
  std::vector<std::vector<bool>> partitions;
  // Whether a route may be blocked at all.
  bool has_outage = false;
  // Whether some outage is going to end.
  bool will_heal = false;
  // Changes whenever the rest does.
  int64_t epoch = 0;
};

// The other direction of the same link.
inline int ReverseOf(int channel) { return channel ^ 1; }

inline int SourceOf(const Topology& topology, int channel) {
  const Link& link = topology.links()[channel / 2];
  return channel % 2 == 0 ? link.from : link.to;
}

inline int TargetOf(const Topology& topology, int channel) {
  return SourceOf(topology, ReverseOf(channel));
}

}  // namespace podsim
