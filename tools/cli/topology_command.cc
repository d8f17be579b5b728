#include <map>
#include <ostream>

#include "podsim/sim/scenario/internal/display.h"
#include "podsim/sim/topology/internal/topology_fields.h"
#include "podsim/sim/topology/internal/topology_json.h"
#include "podsim/tools/cli/commands.h"

namespace podsim {
namespace {

std::string DescribeDevices(const Topology& topology) {
  std::map<std::vector<std::string>, int> kinds;
  TextTable devices({"id", "device", "coords", "core", "slice"});
  for (int index = 0; index < topology.device_count(); ++index) {
    const DeviceSpec& device = topology.device(index);
    const std::optional<int64_t>& memory = device.figures.memory;
    ++kinds[{device.type(), device.kind, memory ? FormatBytes(*memory) : "no limit"}];
    std::vector<std::string> row = {device.id ? Cat(*device.id) : "-", topology.full_name(index)};
    if (!device.coords.empty()) {
      row.insert(row.end(),
                 {Bracketed(device.coords), Cat(device.core_on_chip), Cat(device.slice)});
    }
    devices.Add(std::move(row));
  }
  TextTable totals({"count", "type", "kind", "memory"});
  for (const auto& [kind, count] : kinds) totals.Add({Cat(count), kind[0], kind[1], kind[2]});
  return Cat(totals.ToString(), "\n", devices.ToString());
}

std::string DescribeLinks(const Topology& topology) {
  std::map<std::tuple<LinkKind, double, Duration>, int> kinds;
  for (const Link& link : topology.links()) ++kinds[{link.kind, link.bandwidth, link.latency}];
  TextTable table({"links", "kind", "bandwidth", "latency"});
  for (const auto& [figures, count] : kinds) {
    const auto& [kind, bandwidth, latency] = figures;
    table.Add({Cat(count), std::string(kLinkKindNames.at(static_cast<size_t>(kind))),
               FormatBandwidth(bandwidth), FormatTime(latency)});
  }
  return kinds.empty() ? "" : Cat("\n", table.ToString());
}

}  // namespace

int TopologyCommand(const std::string& topology, bool json, const Console& console) {
  const Topology machine = ReadTopologyArgument(topology);
  if (json) {
    console.out << WriteTopology(machine) << '\n';
    return kExitPassed;
  }
  console.out << (machine.spec().name.empty() ? "topology" : machine.spec().name) << ": "
              << Counted(std::ssize(machine.hosts()), "host") << ", "
              << Counted(machine.device_count(), "device") << ", "
              << Counted(std::ssize(machine.spec().switches), "switch", "switches") << "\n\n"
              << DescribeDevices(machine) << DescribeLinks(machine);
  return kExitPassed;
}

}  // namespace podsim
