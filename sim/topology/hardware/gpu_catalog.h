// The contents of topologies/gpu.json.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct GpuModel {
  // What users call it; the first is the usual one.
  std::vector<std::string> names;
  // As the driver names it; presets use the first.
  std::vector<std::string> kinds;
  std::vector<std::string> pci_ids;
  std::string compute_capability;
  DeviceFigures device;
  // NVLinks or xGMI links, and the rate of one, each way.
  int links = 0;
  double link_bandwidth = 0;
  double pcie = 0;
  // The preset that is most like its usual host. Empty if none is.
  std::string machine;

  // Only NVIDIA's GPUs have a compute capability.
  bool is_amd() const { return compute_capability.empty(); }
  int64_t usable_memory() const { return *device.memory - device.reserved.value_or(0); }
};

struct GpuMachine {
  std::string name;
  std::string description;
  std::string gpu;
  int gpus = 0;
  // How many hosts share an NVSwitch fabric, which is also the preset's size.
  int hosts_per_fabric = 1;
  // [GPU, GPU, links] for each wired pair. Empty is a switch.
  std::vector<std::vector<int>> wiring;
  int nics = 0;
  double nic_bandwidth = 0;
  std::string network;
  CollectiveModel collectives;
};

struct GpuCatalog {
  std::vector<GpuModel> gpus;
  std::vector<GpuMachine> machines;

  static const GpuCatalog& Get();

  // Each gives null for what it does not know. Letter case does not matter.
  const GpuModel* OfKind(std::string_view kind) const;
  const GpuModel* Named(std::string_view name_or_kind) const;
  const GpuMachine* Machine(std::string_view name) const;
  const GpuModel* OfPciId(std::string_view id) const;
  std::vector<std::string_view> GpuNames() const;
};

}  // namespace podsim
