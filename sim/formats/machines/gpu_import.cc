#include "podsim/sim/formats/machines/gpu_import.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/gpu_names.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"

namespace podsim {
namespace {

// For a GPU that podsim does not know, until the user gives its memory.
constexpr int64_t kLeastGpuMemory = int64_t{4} << 30;
// 100 Gb/s, beside a GPU that no preset has.
constexpr double kUsualNicBandwidth = 12.5e9;

std::optional<std::string> UnknownGpuOf(const Printout& printout, bool is_amd) {
  if (printout.options().gpu) return std::nullopt;
  return UnknownListedGpu(printout.text(), is_amd);
}

bool IsUnknownGpu(const DeviceSpec& device) {
  return device.type() == "GPU" && GpuCatalog::Get().OfKind(device.kind) == nullptr;
}

bool FitsEvidence(const GpuModel& gpu, const GpuEvidence& evidence) {
  const bool is_other_generation =
      !evidence.compute_capability.empty() && evidence.compute_capability != gpu.compute_capability;
  const bool overfills_tray = IsRackModel(&gpu) && evidence.gpus_on_host > MachineOf(&gpu)->gpus;
  const bool has_no_switch = evidence.is_on_nvswitch && MachineOf(&gpu) == nullptr;
  return gpu.is_amd() == evidence.is_amd && gpu.links >= evidence.nvlinks && !is_other_generation &&
         !overfills_tray && !has_no_switch;
}

std::vector<const GpuModel*> ModelsThatFit(const GpuEvidence& evidence) {
  std::vector<const GpuModel*> models;
  for (const GpuModel& gpu : GpuCatalog::Get().gpus) {
    if (FitsEvidence(gpu, evidence)) models.push_back(&gpu);
  }
  // A host seldom leaves links unused, so models that have just those shown rule out the others.
  const auto has_spare_links = [&](const GpuModel* gpu) { return gpu->links > evidence.nvlinks; };
  if (evidence.nvlinks > 0 && !std::ranges::all_of(models, has_spare_links))
    std::erase_if(models, has_spare_links);
  return models;
}

}  // namespace

std::vector<std::string_view> GpuHostOptions(std::vector<std::string_view> more) {
  more.insert(more.begin(),
              {"gpu", "hosts", "network", "oversubscription", "hosts_per_leaf", "nic_bandwidth"});
  return more;
}

const GpuMachine* MachineOf(const GpuModel* gpu) {
  return gpu == nullptr ? nullptr : GpuCatalog::Get().Machine(gpu->machine);
}

bool IsRackModel(const GpuModel* gpu) {
  return MachineOf(gpu) != nullptr && MachineOf(gpu)->hosts_per_fabric > 1;
}

const GpuModel* NamedGpu(Printout& printout, bool is_amd) {
  if (printout.options().gpu) {
    const GpuModel& gpu = GpuNamed(*printout.options().gpu);
    if (gpu.is_amd() == is_amd) return &gpu;
    printout.Fail(0, Cat("this file is of ", is_amd ? "AMD's" : "NVIDIA's", " GPUs, and the ",
                         gpu.names[0], " is not one"));
  }
  if (UnknownGpuOf(printout, is_amd)) return nullptr;
  const std::vector<const GpuModel*> mentioned = MentionedModels(printout.text(), is_amd);
  if (mentioned.size() != 1) return nullptr;
  const GpuModel* gpu = mentioned[0];
  printout.Assume(Cat("The GPUs are taken to be ", gpu->names[0],
                      ", which the file mentions. Set 'gpu' to change that."));
  return gpu;
}

const GpuModel* ChooseGpu(Printout& printout, const GpuEvidence& evidence) {
  if (const GpuModel* named = NamedGpu(printout, evidence.is_amd)) return named;
  const std::vector<const GpuModel*> models = ModelsThatFit(evidence);
  if (models.empty()) return nullptr;
  const GpuModel* smallest = std::ranges::min(models, {}, &GpuModel::usable_memory);
  const std::optional<std::string> unknown = UnknownGpuOf(printout, evidence.is_amd);
  if (models.size() == 1 && !unknown) {
    printout.Assume(Cat("The GPUs are taken to be ", smallest->names[0],
                        ", the one known model that fits. Set 'gpu' to change that."));
    return smallest;
  }
  std::vector<std::string> kinds;
  for (const GpuModel* gpu : models) kinds.push_back(gpu->kinds[0]);
  if (unknown) kinds = {*unknown};
  const bool could_be_trays = std::ranges::any_of(models, [&](const GpuModel* gpu) {
    return IsRackModel(gpu) && gpu->links == evidence.nvlinks;
  });
  if (could_be_trays && printout.options().hosts > 1) {
    printout.Fail(0, Cat("whether NVLink joins these hosts depends on the GPUs' model\n  ",
                         AskForKind(kinds)));
  }
  printout.LeaveOpen(std::move(kinds), smallest->names[0]);
  return smallest;
}

DeviceSpec DeviceOfChosenGpu(const GpuModel& chosen, const Printout& printout) {
  const std::optional<std::string> unknown = UnknownGpuOf(printout, chosen.is_amd());
  return unknown ? DeviceSpec{.kind = *unknown} : DeviceOf(chosen);
}

void LayUnlistedFabric(const GpuModel& gpu, Printout& printout, GpuHost& host) {
  const std::optional<bool>& asked = printout.options().nvswitch;
  if (asked == true && (gpu.is_amd() || gpu.links == 0))
    printout.Fail(0, Cat("the ", gpu.names[0], " cannot be on an NVSwitch"));
  const bool has_switch = asked.value_or(MachineOf(&gpu) != nullptr);
  const bool has_mesh = gpu.is_amd() && !asked && host.gpu_count() <= gpu.links + 1;
  if (has_mesh) {
    printout.Assume("Every two GPUs of a host are taken to have one xGMI link.");
  } else if (!asked) {
    printout.Assume(Cat("A host's GPUs are taken to ",
                        has_switch ? "share an NVSwitch" : "be joined by PCIe alone",
                        ". Set 'nvswitch' to change that."));
  }
  for (int from = 0; from < host.gpu_count(); ++from) {
    if (has_switch)
      host.AddFabricLink(GpuHost::Gpu(from), GpuHost::kNvSwitch, gpu.links * gpu.link_bandwidth);
    if (!has_mesh) continue;
    for (int to = from + 1; to < host.gpu_count(); ++to)
      host.AddFabricLink(GpuHost::Gpu(from), GpuHost::Gpu(to), gpu.link_bandwidth);
  }
}

double ChooseNicBandwidth(Printout& printout, const GpuModel* gpu) {
  if (printout.options().nic_bandwidth) return *printout.options().nic_bandwidth;
  const GpuMachine* like = MachineOf(gpu);
  const double bandwidth = like == nullptr ? kUsualNicBandwidth : like->nic_bandwidth;
  if (printout.options().hosts > 1) {
    printout.Assume(Cat("A NIC is taken to carry ", FormatBandwidth(bandwidth),
                        ". Set 'nic_bandwidth' to change that."));
  }
  return bandwidth;
}

TopologySpec ClusterOf(std::vector<GpuHost> hosts, const GpuModel* gpu,
                       const MachineOptions& options, Printout& printout) {
  const int listed = static_cast<int>(hosts.size());
  const int count = options.hosts.value_or(listed);
  if (count < listed)
    printout.Fail(0, Cat("this file has ", listed, " hosts, so 'hosts' cannot be ", count));
  for (GpuHost& host : hosts) {
    if (count == 1 || host.nic_count() > 0) continue;
    printout.Assume("The file lists no NIC, so each host is given one.");
    const double bandwidth = ChooseNicBandwidth(printout, gpu);
    const int nic = host.AddNic(bandwidth);
    host.AddPcie(nic, host.first_socket(), bandwidth);
  }
  if (count > 1 && !options.network)
    printout.Assume("The hosts are taken to be on a fat tree. Set 'network' to change that.");
  const GpuMachine* like = MachineOf(gpu);
  const int hosts_per_fabric = std::max(listed, like == nullptr ? 1 : like->hosts_per_fabric);
  if (count > listed && hosts_per_fabric > 1)
    printout.Assume(Cat("Every ", hosts_per_fabric, " hosts are taken to share an NVLink fabric."));
  TopologySpec spec = GpuHost::Cluster(std::move(hosts), options, hosts_per_fabric);
  spec.collectives = like == nullptr ? CollectiveModel() : like->collectives;
  spec.collectives->calibrated = CalibrationReach::kNone;
  // As a figure of the type, it gives way to the user's 'device_types'.
  if (std::ranges::any_of(spec.devices, IsUnknownGpu))
    spec.device_types["GPU"].figures.memory = kLeastGpuMemory;
  return spec;
}

}  // namespace podsim
