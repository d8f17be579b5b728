#include "podsim/sim/formats/topology_file.h"

#include <string_view>

#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/formats/machines/machine_source.h"
#include "podsim/sim/topology/json/topology_json.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

Topology LoadTopology(std::string_view name, const MachineOptions& options) {
  if (options == MachineOptions()) return ReadTopologyArgument(name, {}, ImportMachine);
  return MachineSource::OfArgument(name).With(options).Load();
}

}  // namespace podsim
