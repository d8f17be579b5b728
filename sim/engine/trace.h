#pragma once

#include <string>
#include <vector>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// One op of one device.
struct TraceEvent {
  // An index into the topology.
  int device = 0;
  // A stream's name, or that of an asynchronous op.
  std::string track;
  std::string name;
  Duration start{0};
  Duration end{0};
};

// A JSON list of Chrome trace events, which Perfetto opens.
std::string ToChromeTrace(const std::vector<TraceEvent>& events, const Topology& topology);

}  // namespace podsim
