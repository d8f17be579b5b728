// Describes a machine in code:
//
//   Topology machine = *TopologyBuilder().Hosts(2).Devices("GPU", 4, {.memory = 1 << 30}).Build();
#pragma once

#include <string>
#include <vector>

#include "podsim/sim/topology/topology.h"

namespace podsim {

class TopologyBuilder {
 public:
  // Starts a group of equal hosts, each with a CPU:0. Without one, there is a single host.
  TopologyBuilder& Hosts(int count, std::string job = "worker");
  // For each host of the last group.
  TopologyBuilder& Devices(std::string type, int count, const DeviceFigures& figures = {});
  TopologyBuilder& Type(const std::string& name, DeviceType type);
  // Between two devices, both ways. Any link takes the place of the default network, but each
  // device keeps a path to its host's CPU.
  TopologyBuilder& Connect(DeviceRef a, DeviceRef b, double bytes_per_second,
                           Duration latency = {});

  absl::StatusOr<Topology> Build() const;

 private:
  struct DeviceGroup {
    std::string type;
    int count;
    DeviceFigures figures;
  };
  struct HostGroup {
    std::string job;
    int count;
    std::vector<DeviceGroup> devices;
  };
  struct Wire {
    DeviceRef a;
    DeviceRef b;
    Link link;
  };

  TopologySpec spec_;
  std::vector<HostGroup> hosts_;
  std::vector<Wire> wires_;
};

}  // namespace podsim
