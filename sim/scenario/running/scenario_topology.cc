#include "podsim/sim/scenario/running/scenario_topology.h"

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/formats/machines/importers.h"

namespace podsim {
namespace {

Topology TopologyOfGraph(const ScenarioInput& input, const Graph& graph) {
  JsonWriter list;
  list.BeginObject().Key("devices").BeginArray();
  for (const auto& [name, capability] : graph.extras.devices) {
    list.BeginObject().Member("name", name);
    if (!capability.empty()) list.Member("compute_capability", capability);
    list.EndObject();
  }
  try {
    return ReadTopologyArgument(list.EndArray().EndObject().Take(), input);
  } catch (const BadInput& error) {
    input.graph->Fail(Cat("its tf.devices are no topology: ", error.problem()));
  }
}

}  // namespace

Topology TopologyCache::Get(const std::string& key, const std::function<Topology()>& read) {
  constexpr size_t kMostDevicesAndLinks = 1 << 14;
  // So that the number of tiny topologies has a limit too.
  constexpr size_t kOverhead = 16;
  if (const auto found = topologies_.find(key); found != topologies_.end()) return found->second;
  if (size_ > kMostDevicesAndLinks) *this = {};
  Topology topology = read();
  size_ += kOverhead + topology.device_count() + topology.links().size();
  topologies_.emplace(key, topology);
  return topology;
}

Topology TopologyOfScenario(const Scenario::Source& source, const ScenarioOptions& options,
                            const Graph& graph, TopologyCache* cache) {
  const ScenarioInput& input = source.input;
  const bool is_given = options.topology || input.topology;
  if (!is_given && !graph.extras.devices.empty()) return TopologyOfGraph(input, graph);

  const bool is_own = input.topology && !options.topology;
  const std::string argument = options.topology.value_or("cpu-1");
  const auto read = [&] {
    return is_own ? ReadTopology(*input.topology, source.folder, input, ImportMachine)
                  : ReadTopologyArgument(argument, input, ImportMachine);
  };
  const bool has_declarations = input.device_types || input.ops;
  if (cache == nullptr || has_declarations) return read();
  return cache->Get(is_own ? Cat(JsonText(*input.topology), source.folder) : argument, read);
}

}  // namespace podsim
