// Finds the machine of an nccl-tests run, and the devices that its ranks ran on.

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/timings/measured_series.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"

namespace podsim {
namespace {

// The model of that name, or else one of its family, as "NVIDIA H100 94GB" is of the H100's.
const GpuModel* ModelLike(const std::string& driver_name) {
  const GpuCatalog& catalog = GpuCatalog::Get();
  if (const GpuModel* exact = catalog.OfKind(driver_name)) return exact;
  const std::string name = absl::AsciiStrToUpper(driver_name);
  // Cards for a PCIe slot have no NVSwitch, so no preset is like them.
  const bool is_card =
      name.find("PCI") != std::string::npos || name.find("NVL") != std::string::npos;
  if (is_card) return nullptr;
  const std::vector<std::string> words = absl::StrSplit(name, absl::ByAnyChar(" -_"));
  for (const GpuModel& model : catalog.gpus) {
    if (std::ranges::count(words, model.names[0]) > 0) return &model;
  }
  return nullptr;
}

// The preset whose GPUs the log names.
MachineSource SuggestMachine(const NcclTable& table, TimingFile& file) {
  const GpuCatalog& catalog = GpuCatalog::Get();
  const GpuModel* gpu = ModelLike(table.gpu);
  if (gpu == nullptr || gpu->machine.empty()) {
    throw BadInput(table.place,
                   Cat(table.gpu.empty() ? "the log lists no ranks"
                                         : Cat("no preset has the log's GPU, ", Quoted(table.gpu)),
                       ". Give the machine with --topology."));
  }
  const GpuMachine& machine = *catalog.Machine(gpu->machine);
  file.notes.push_back(Cat(table.place.ToString(), ": taken to be a ", machine.name,
                           ", since its GPUs are ", table.gpu, "; --topology changes that"));
  const MachineSource source = MachineSource::OfArgument(machine.name);
  return gpu == catalog.Named(machine.gpu) ? source : source.With({.gpu = gpu->names[0]});
}

// The ids of the log's ranks, host by host. It lacks those that have no place in the machine.
std::vector<int> IdsOfListedRanks(const NcclTable& table, const Topology& machine) {
  std::vector<int> group;
  for (size_t host = 0; host < std::min(table.hosts.size(), machine.hosts().size()); ++host) {
    std::vector<int> ids;
    for (const int index : machine.hosts()[host].devices) {
      if (machine.device(index).id) ids.push_back(*machine.device(index).id);
    }
    for (const int device : table.hosts[host]) {
      if (device < std::ssize(ids)) group.push_back(ids[device]);
    }
  }
  return group;
}

// The ids that took part. A topology may give each device a host of its own, or the other way
// about, and then its first devices stand for the log's.
std::vector<int> GroupOfTable(const NcclTable& table, const Topology& machine, TimingFile& file) {
  int64_t listed = 0;
  for (const std::vector<int>& devices : table.hosts) listed += std::ssize(devices);
  std::vector<int> group = IdsOfListedRanks(table, machine);
  if (listed == 0 || std::ssize(group) < listed) {
    std::optional<int64_t> count;
    if (table.least_ranks == table.most_ranks) count = table.least_ranks;
    if (listed > 0) count = listed;
    group = FirstDevices(machine, count, table.place);
    file.notes.push_back(Cat(table.place.ToString(), ": taken to be of the first ", group.size(),
                             " devices, since the log ",
                             listed == 0 ? "lists no ranks" : "has other hosts than the topology"));
  }
  if (std::ssize(group) < table.least_ranks || std::ssize(group) > table.most_ranks) {
    throw BadInput(
        table.place,
        Cat("the ratio of busbw to algbw is that of ", NameOf(table.op), " among ",
            table.least_ranks, table.least_ranks < table.most_ranks ? " or so" : "",
            " ranks, but the ", listed > 0 ? "log lists " : "topology has ", group.size(),
            ". Give the whole list of ranks, or the collective with --op."));
  }
  if (group.size() < 2)
    throw BadInput(table.place, "a collective of one rank says nothing of the links");
  return group;
}

// Timings of one model would be fitted to the links of another. Only known models are compared.
void RequireSameModel(const NcclTable& table, const Topology& machine,
                      const std::vector<int>& group) {
  const GpuCatalog& catalog = GpuCatalog::Get();
  const GpuModel* logged = catalog.OfKind(table.gpu);
  if (logged == nullptr || !machine.spec().possible_kinds.empty()) return;
  std::string other_kind;
  for (const int id : group) {
    const std::string& kind = machine.device(*machine.IndexOfId(id)).kind;
    if (catalog.OfKind(kind) == logged) return;
    if (catalog.OfKind(kind) != nullptr || GenerationOfKind(kind) != nullptr) other_kind = kind;
  }
  if (other_kind.empty()) return;
  throw BadInput(
      table.place,
      Cat("the log's ranks ran on the ", table.gpu, ", but the topology has the ", other_kind,
          "\n  Give the log's own machine with --topology, or set --gpu ", logged->names[0], "."));
}

}  // namespace

void AddNcclTable(const NcclTable& table, const TimingOptions& options, TimingFile& file) {
  MachineSource source =
      options.topology ? MachineSource::OfArgument(*options.topology) : SuggestMachine(table, file);
  source = source.With(options.machine);
  Topology machine = source.Load();
  if (table.hosts.size() > machine.hosts().size() && machine.spec().collectives) {
    source = source.With({.hosts = table.hosts.size()});
    machine = source.Load();
  }
  const std::vector<int> group = GroupOfTable(table, machine, file);
  RequireSameModel(table, machine, group);
  for (const auto& [root, rows] : table.rows_by_root) {
    if (root >= std::ssize(group))
      throw BadInput(table.place, Cat("the root is rank ", root, " of only ", group.size()));
    std::vector<int> from_root = group;
    std::ranges::rotate(from_root, from_root.begin() + root);
    AddSeries(source, {machine, table.op, std::move(from_root), rows}, table.place, file);
  }
}

}  // namespace podsim
