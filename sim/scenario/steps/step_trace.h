#pragma once

#include <memory>
#include <vector>

#include "podsim/sim/engine/trace.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// What a step did in virtual time.
struct StepTrace {
  size_t entry_count() const {
    return events.size() + details.transfers.size() + details.memory.size() + details.stalls.size();
  }

  Topology topology;
  std::vector<TraceEvent> events;
  TraceDetails details;
};

// One for each step of a scenario. Null for a step that was not traced.
using StepTraces = std::vector<std::shared_ptr<const StepTrace>>;

}  // namespace podsim
