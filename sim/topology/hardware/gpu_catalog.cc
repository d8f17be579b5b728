#include "podsim/sim/topology/hardware/gpu_catalog.h"

#include <algorithm>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/topology/hardware/kernel_catalog.h"
#include "podsim/sim/topology/json/collective_model_json.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

struct WholeModelCodec : CollectiveModelCodec {
  static CollectiveModel Read(Json json) {
    CollectiveModel model;
    OverrideModel(json, model);
    return model;
  }
};

bool Has(const std::vector<std::string>& words, std::string_view word) {
  return std::any_of(words.begin(), words.end(),
                     [&](const std::string& known) { return EqualsIgnoringCase(known, word); });
}

template <typename T, typename Test>
const T* First(const std::vector<T>& items, const Test& test) {
  const auto found = std::find_if(items.begin(), items.end(), test);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

template <>
struct Table<GpuModel> {
  static constexpr std::string_view kName = "gpu_model";
  static Fields<GpuModel> Make() {
    using G = GpuModel;
    return {Required<&G::names>("names", ""),
            Required<&G::kinds>("kinds", ""),
            Optional<&G::pci_ids>("pci_ids", ""),
            Optional<&G::compute_capability>("compute_capability", ""),
            Required<&G::device>("device", ""),
            Optional<&G::links>("links", ""),
            Optional<&G::link_bandwidth, BandwidthCodec>("link_bandwidth", ""),
            Required<&G::pcie, BandwidthCodec>("pcie", ""),
            Optional<&G::machine>("machine", "")};
  }
};

template <>
struct Table<GpuMachine> {
  static constexpr std::string_view kName = "gpu_machine";
  static Fields<GpuMachine> Make() {
    using M = GpuMachine;
    return {Required<&M::name>("name", ""),
            Required<&M::description>("description", ""),
            Required<&M::gpu>("gpu", ""),
            Required<&M::gpus>("gpus", ""),
            Optional<&M::hosts_per_fabric>("hosts_per_fabric", ""),
            Optional<&M::wiring>("wiring", ""),
            Required<&M::nics>("nics", ""),
            Required<&M::nic_bandwidth, BandwidthCodec>("nic_bandwidth", ""),
            Required<&M::network>("network", ""),
            Required<&M::collectives, WholeModelCodec>("collectives", "")};
  }
};

template <>
struct Table<GpuCatalog> {
  static constexpr std::string_view kName = "gpu_catalog";
  static Fields<GpuCatalog> Make() {
    return {Required<&GpuCatalog::gpus>("gpus", ""),
            Required<&GpuCatalog::machines>("machines", "")};
  }
};

const GpuCatalog& GpuCatalog::Get() {
  static const GpuCatalog kCatalog = [] {
    auto catalog = Read<GpuCatalog>(
        JsonDocument::Parse(std::string(EmbeddedFile("topologies/gpu.json")))->root());
    for (GpuModel& gpu : catalog.gpus) AddKernelModels(gpu.names[0], gpu.device);
    return catalog;
  }();
  return kCatalog;
}

const GpuModel* GpuCatalog::OfKind(std::string_view kind) const {
  return First(gpus, [&](const GpuModel& gpu) { return Has(gpu.kinds, kind); });
}

const GpuModel* GpuCatalog::Named(std::string_view name_or_kind) const {
  return First(gpus, [&](const GpuModel& gpu) {
    return Has(gpu.names, name_or_kind) || Has(gpu.kinds, name_or_kind);
  });
}

const GpuMachine* GpuCatalog::Machine(std::string_view name) const {
  return First(machines,
               [&](const GpuMachine& machine) { return EqualsIgnoringCase(machine.name, name); });
}

const GpuModel* GpuCatalog::OfPciId(std::string_view id) const {
  return First(gpus, [&](const GpuModel& gpu) { return Has(gpu.pci_ids, id); });
}

std::vector<std::string_view> GpuCatalog::GpuNames() const {
  std::vector<std::string_view> names;
  for (const GpuModel& gpu : gpus) names.emplace_back(gpu.names[0]);
  return names;
}

}  // namespace podsim
