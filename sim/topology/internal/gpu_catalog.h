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
  int nvlinks = 0;
  // Of one link, each way.
  double nvlink = 0;
  double pcie = 0;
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
  // The preset whose GPUs are of the same generation.
  const GpuMachine* MachineLike(const GpuModel& gpu) const;
  std::vector<std::string_view> GpuNames() const;
};

}  // namespace podsim
