// One host of GPUs, as a preset or an import describes it, and a cluster of its copies.

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/topology/internal/gpu_catalog.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

class GpuHost {
 public:
  // Nodes. The GPUs follow these two, and then the switches.
  static constexpr int kNvSwitch = -1;
  static constexpr int kCpu = 0;
  static int Gpu(int number) { return 1 + number; }

  // Each GPU is like `gpu`, but for its name.
  GpuHost(int gpus, DeviceSpec gpu) : gpus_(gpus), gpu_(std::move(gpu)) {}

  // Each returns the new node. A socket is linked to the others, and the first to the CPU device.
  int AddSocket();
  int AddBridge();
  int AddNic(double bandwidth);
  void AddPcie(int from, int to, double bandwidth);
  void AddNvLink(int from, int to, double bandwidth);

  int gpu_count() const { return gpus_; }
  int nic_count() const { return static_cast<int>(nics_.size()); }

  // `options.hosts` copies, of which every `hosts_per_fabric` share their NVSwitch. More than one
  // need a NIC. Throws BadInput past the limit on devices or links.
  TopologySpec Replicate(const MachineOptions& options, int hosts_per_fabric = 1) const;

 private:
  struct Nic {
    int node;
    double bandwidth;
  };

  int AddNode(std::string name);
  // NICs on one bridge become one wider port, so that no two flows pick the same one by chance.
  GpuHost WithBondedNics() const;
  // `ports` are the NICs' nodes, host by host.
  void AddNetwork(const std::vector<int>& ports, const MachineOptions& options,
                  TopologySpec& spec) const;

  int gpus_;
  DeviceSpec gpu_;
  std::vector<std::string> switches_;
  std::vector<Link> links_;
  std::vector<int> sockets_;
  std::vector<Nic> nics_;
  int bridges_ = 0;
};

DeviceSpec DeviceOf(const GpuModel& gpu);
// Throws BadInput for a name that is not in the catalog.
const GpuModel& GpuNamed(std::string_view name);
TopologySpec MakeGpuMachine(const GpuMachine& machine, MachineOptions options);

}  // namespace podsim
