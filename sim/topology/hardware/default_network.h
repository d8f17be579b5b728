#pragma once

#include <vector>

#include "podsim/sim/topology/topology.h"

namespace podsim {

// Lays links for a topology that gives none. TPUs of a known kind with distinct coords get their
// generation's ICI. Other accelerators share a switch within each host. Every device reaches its
// host's PCIe switch, and those reach one network switch.
void AddDefaultNetwork(const std::vector<Topology::Host>& hosts, TopologySpec& spec);

// The topology with more devices. Those that it had, and its links, keep their numbers. A new
// device joins its host's switches if the default network laid any, and else its host's first
// device.
absl::StatusOr<Topology> WithMoreDevices(const Topology& topology,
                                         const std::vector<DeviceSpec>& more);

// Appends a switch, and returns its node.
int AddSwitch(TopologySpec& spec, std::string name);

// The name of a switch inside a host.
std::string HostSwitchName(const Topology::Host& host, std::string_view name);

}  // namespace podsim
