// When each link was busy, for drawing a trace.
#pragma once

#include <cstdint>
#include <vector>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/engine/trace.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// A stretch of time in which one direction of a link was never idle.
struct LinkSpan {
  int channel = 0;
  // Nodes of the topology.
  int from = 0;
  int to = 0;
  Duration start{0};
  Duration end{0};
  int64_t bytes = 0;
};

// Transfers that overlap on a link become one span. The spans are sorted by channel, then by time.
std::vector<LinkSpan> LinkSpans(const std::vector<TraceDetails::Transfer>& transfers,
                                const Topology& topology);

}  // namespace podsim
