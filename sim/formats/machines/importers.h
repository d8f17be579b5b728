// The readers of real machines' files. Each throws BadInput.

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// A MachineImporter, which picks among the readers below by the contents.
std::optional<TopologySpec> ImportMachine(std::string_view contents, const std::string& file,
                                          const MachineOptions& options);
// Whether the contents are for podsim's own reader.
bool IsOwnTopology(std::string_view contents, const std::string& file);

// Each is empty if the text has nothing of its kind.
std::optional<TopologySpec> ImportNvidiaSmi(Printout& printout);
std::optional<TopologySpec> ImportAmdSmi(Printout& printout);
std::optional<TopologySpec> ImportNcclXml(Printout& printout);
std::optional<TopologySpec> ImportJaxDevices(Printout& printout);
std::optional<TopologySpec> ImportTfConfig(Printout& printout);
// `contents` are the file's own bytes, which may be binary.
std::optional<TopologySpec> ImportTopologyProto(Printout& printout, std::string_view contents);

}  // namespace podsim
