// One host of GPUs, as a preset or an import describes it, and a cluster of such hosts.

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

class GpuHost {
 public:
  // Nodes. The GPUs follow these two, and then the switches.
  static constexpr int kNvSwitch = -1;
  static constexpr int kCpu = 0;
  static int Gpu(int number) { return 1 + number; }

  // The GPUs need no names.
  explicit GpuHost(std::vector<DeviceSpec> gpus) : gpus_(std::move(gpus)) {}

  // Each returns the new node. A socket is linked to the others, and the first to the CPU device.
  int AddSocket();
  int AddBridge();
  // One that other hosts never share, as they may kNvSwitch.
  int AddLocalNvSwitch();
  int AddNic(double bandwidth);
  void AddPcie(int from, int to, double bandwidth);
  void AddFabricLink(int from, int to, double bandwidth);

  int gpu_count() const { return static_cast<int>(gpus_.size()); }
  int first_socket() const { return sockets_.at(0); }
  int nic_count() const { return static_cast<int>(nics_.size()); }

  // `options.hosts` hosts, for which `hosts` are repeated. Every `hosts_per_fabric` share their
  // NVSwitch, and are one of JAX's slices. More than one host need a NIC each. Throws BadInput past
  // the limit on devices or links.
  static TopologySpec Cluster(std::vector<GpuHost> hosts, const MachineOptions& options,
                              int hosts_per_fabric);

 private:
  struct Nic {
    int node;
    double bandwidth;
  };

  int AddNode(std::string name);
  // NICs on one bridge become one wider port, so that no two flows pick the same one by chance.
  void BondNics();
  // Adds its switches and links to a spec that has all devices. Returns its NICs, as nodes there.
  std::vector<Nic> AddTo(TopologySpec& spec, int task, int first_device, int nvswitch) const;
  // `ports` are each host's NICs.
  static void AddNetwork(const std::vector<std::vector<Nic>>& ports, const MachineOptions& options,
                         TopologySpec& spec);

  std::vector<DeviceSpec> gpus_;
  std::vector<std::string> switches_;
  std::vector<Link> links_;
  std::vector<int> sockets_;
  std::vector<Nic> nics_;
  int bridges_ = 0;
  int local_nvswitches_ = 0;
};

DeviceSpec DeviceOf(const GpuModel& gpu);
// Throws BadInput for a name that is not in the catalog.
const GpuModel& GpuNamed(std::string_view name);
TopologySpec MakeGpuMachine(const GpuMachine& machine, MachineOptions options);

}  // namespace podsim
