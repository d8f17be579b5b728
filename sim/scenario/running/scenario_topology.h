// The machine that a scenario runs on.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "podsim/sim/model/graph.h"
#include "podsim/sim/scenario/reading/scenario_source.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// The last few topologies that one thread has read. Making one takes longer than most steps.
class TopologyCache {
 public:
  Topology Get(const std::string& key, const std::function<Topology()>& read);

 private:
  std::map<std::string, Topology> topologies_;
  // In devices and links.
  size_t size_ = 0;
};

// The first that is given of: the options', the scenario's own, the devices that its graph lists,
// and cpu-1. `cache` may be null. Throws BadInput.
Topology TopologyOfScenario(const Scenario::Source& source, const ScenarioOptions& options,
                            const Graph& graph, TopologyCache* cache);

}  // namespace podsim
