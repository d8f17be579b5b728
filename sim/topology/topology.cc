#include "podsim/sim/topology/topology.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/disjoint_sets.h"
#include "podsim/sim/topology/hardware/default_network.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/kind_figures.h"
#include "podsim/sim/topology/hardware/slice_shapes.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidTopology, pieces...);
}

absl::Status CheckDeviceTypes(const TopologySpec& spec) {
  for (const auto& [name, type] : spec.device_types) {
    size_t steps = 0;
    for (auto at = spec.device_types.find(type.like); at != spec.device_types.end();
         at = spec.device_types.find(at->second.like)) {
      ++steps;
      if (steps > spec.device_types.size()) {
        return Invalid("the device type ", Quoted(name), " is, by way of 'like', like itself");
      }
    }
  }
  std::set<std::string_view> types;
  for (const DeviceSpec& device : spec.devices) types.insert(device.type());
  if (types.size() <= limits::kDeviceTypes) return absl::OkStatus();
  return Invalid("there are more device types than the limit of ", limits::kDeviceTypes);
}

bool IsSound(const PeakRates& peaks) {
  return std::ranges::all_of(peaks.rates, [](const auto& rate) { return rate.value_or(1) > 0; });
}

bool IsSound(const KernelModel& model) {
  return std::ranges::all_of(model.families, [](const FamilyFigures& family) {
    return family.floor.value_or(Duration(0)).count() >= 0 && family.peak_share.value_or(1) > 0 &&
           family.bandwidth_share.value_or(1) > 0 && family.narrow_peak_share.value_or(1) > 0 &&
           family.tile.value_or(1) > 0 && family.extra_depth.value_or(0) >= 0 &&
           family.idle_outputs.value_or(0) >= 0 && family.row_bandwidth.value_or(1) > 0;
  });
}

template <typename T>
bool IsSound(const Shared<T>& figures) {
  return !figures || IsSound(*figures);
}

bool IsSound(const DeviceFigures& figures) {
  return IsSound(figures.peaks) && IsSound(figures.kernels) && IsSound(figures.f16_kernels) &&
         figures.memory.value_or(0) >= 0 && figures.reserved.value_or(0) >= 0 &&
         figures.alignment.value_or(0) >= 0 && figures.on_chip_memory.value_or(0) >= 0 &&
         figures.launch_overhead.value_or(Duration(0)).count() >= 0 &&
         figures.flops.value_or(1) > 0 && figures.memory_bandwidth.value_or(1) > 0 &&
         figures.copy_engines.value_or(1) > 0 && figures.max_in_flight.value_or(1) > 0;
}

absl::Status Complete(DeviceSpec& device, const TopologySpec& spec) {
  if (!device.name.type || !device.name.id) {
    return Invalid("the device ", Quoted(device.name.ToString()), " needs a type and a number");
  }
  if (!device.name.IsFull()) device.name = DeviceName{"localhost", 0, 0}.OverriddenBy(device.name);
  if (!device.coords.empty() && device.coords.size() < 3) device.coords.resize(3);
  InheritFigures(device, spec);
  if (!IsSound(device.figures)) {
    return Invalid(
        device.name.ToString(),
        " needs rates, copy_engines and max_in_flight above 0, and no negative size or time");
  }
  if (device.figures.memory && device.figures.reserved > device.figures.memory) {
    return Invalid(device.name.ToString(), " reserves ", FormatBytes(*device.figures.reserved),
                   ", which is more than its memory; set 'reserved' too");
  }
  return absl::OkStatus();
}

bool IsSound(const CollectiveModel& model) {
  const auto is_share = [](double share) { return share > 0 && share <= 1; };
  for (const Protocol& protocol :
       {model.ll, model.ll128, model.simple, model.in_switch.value_or(Protocol()),
        model.point_to_point.value_or(Protocol())}) {
    if (!is_share(protocol.efficiency) || std::min({protocol.setup, protocol.hop_latency,
                                                    protocol.network_hop_latency, protocol.ramp})
                                                  .count() < 0)
      return false;
  }
  return model.launch_overhead.count() >= 0 && model.channels > 0 && model.channel_bandwidth > 0 &&
         is_share(model.network_efficiency) && is_share(model.tree_efficiency) &&
         is_share(model.all_to_all_efficiency) && is_share(model.network_ring_efficiency) &&
         is_share(model.network_send_efficiency);
}

absl::Status CheckLinks(const Topology& topology) {
  if (std::ssize(topology.links()) > limits::kLinks) {
    return Invalid("there are more links than the limit of ", limits::kLinks);
  }
  for (const Link& link : topology.links()) {
    const bool ends_exist =
        std::min(link.from, link.to) >= 0 && std::max(link.from, link.to) < topology.node_count();
    const bool has_figures = link.bandwidth >= 1 && link.latency.count() >= 0;
    if (!ends_exist || link.from == link.to || !has_figures) {
      return Invalid("the link from node ", link.from, " to node ", link.to,
                     " needs two different ends that exist, a bandwidth and a latency");
    }
  }
  return absl::OkStatus();
}

}  // namespace

struct Topology::Data {
  TopologySpec spec;
  std::vector<std::string> full_names;
  std::vector<Host> hosts;
  std::vector<int> host_of;
  std::vector<int> numbered;
  // By id; -1 in a gap.
  std::vector<int> index_of_id;
  absl::flat_hash_map<absl::string_view, int> index_of_name;
  absl::flat_hash_map<int, std::vector<int>> hosts_of_task;
  // Indices, by the number in their names.
  absl::flat_hash_map<int, absl::InlinedVector<int, 4>> by_number;
  bool one_job = true;

  absl::Status IndexNames() {
    absl::flat_hash_map<std::string, int> host_numbers;
    full_names.reserve(spec.devices.size());
    index_of_name.reserve(spec.devices.size());
    for (const DeviceSpec& device : spec.devices) {
      const int index = static_cast<int>(full_names.size());
      const std::string& name = full_names.emplace_back(device.name.ToString());
      const bool is_new_name = index_of_name.emplace(name, index).second;
      if (!is_new_name) return Invalid(name, " is listed twice");
      by_number[*device.name.id].push_back(index);
      const auto [host, is_new] =
          host_numbers.try_emplace(name.substr(0, name.rfind('/')), hosts.size());
      if (is_new) {
        hosts.push_back({host->first, {}});
        hosts_of_task[*device.name.task].push_back(host->second);
        const DeviceName& first = spec.devices[0].name;
        one_job &= device.name.job == first.job && device.name.replica == first.replica;
      }
      hosts[host->second].devices.push_back(index);
      host_of.push_back(host->second);
    }
    return absl::OkStatus();
  }

  // The accelerators get the ids, or the CPUs where there is none.
  absl::Status AssignIds() {
    auto& devices = spec.devices;
    const auto any = [&](auto test) { return std::any_of(devices.begin(), devices.end(), test); };
    const bool given = any([](const DeviceSpec& device) { return device.id.has_value(); });
    const bool accelerated = any([](const DeviceSpec& d) { return IsAccelerator(d.type()); });
    int next = 0;
    for (int index = 0; index < std::ssize(devices); ++index) {
      std::optional<int>& id = devices[index].id;
      const std::string& type = devices[index].type();
      const bool needs_id = accelerated ? IsAccelerator(type) : type == "CPU";
      if (needs_id && !id) {
        if (given) return Invalid(full_names[index], " has no id; give one to all, or to none");
        id = next;
        ++next;
      }
      if (!id) continue;
      if (*id < 0 || *id > limits::kDeviceId) {
        return Invalid("the id ", *id, " is outside 0 to the limit of ", limits::kDeviceId);
      }
      if (*id >= std::ssize(index_of_id)) index_of_id.resize(*id + 1, -1);
      if (index_of_id[*id] >= 0) {
        return Invalid(full_names[index_of_id[*id]], " and ", full_names[index],
                       " both have the id ", *id);
      }
      index_of_id[*id] = index;
    }
    std::copy_if(index_of_id.begin(), index_of_id.end(), std::back_inserter(numbered),
                 [](int index) { return index >= 0; });
    return absl::OkStatus();
  }
};

void DeviceFigures::FillFrom(const DeviceFigures& other) {
  const auto fill = [&](auto figure) {
    if (!(this->*figure).has_value()) this->*figure = other.*figure;
  };
  fill(&DeviceFigures::memory);
  fill(&DeviceFigures::reserved);
  fill(&DeviceFigures::alignment);
  fill(&DeviceFigures::on_chip_memory);
  fill(&DeviceFigures::tile_padding);
  fill(&DeviceFigures::flops);
  fill(&DeviceFigures::memory_bandwidth);
  fill(&DeviceFigures::launch_overhead);
  fill(&DeviceFigures::copy_engines);
  fill(&DeviceFigures::max_in_flight);
  peaks.FillFrom(other.peaks);
  kernels.FillFrom(other.kernels);
  f16_kernels.FillFrom(other.f16_kernels);
}

std::optional<double> DeviceFigures::PeakOf(Precision precision) const {
  if (!peaks) return flops;
  if ((*peaks)[precision]) return (*peaks)[precision];
  if (precision == Precision::kF4) return PeakOf(Precision::kF8);
  if (precision == Precision::kS4) return PeakOf(Precision::kS8);
  if (precision == Precision::kF32High) return PeakOf(Precision::kTf32);
  if (precision == Precision::kTf32) return PeakOf(Precision::kF32);
  return flops;
}

std::string CoreTypeOf(const Topology& topology) {
  std::string found;
  for (const DeviceSpec& device : topology.devices()) {
    if (device.type() == "TPU" || device.type() == "TPU_SYSTEM") return "TPU";
    const bool is_candidate = IsAccelerator(device.type()) && !device.coords.empty();
    if (found.empty() && is_candidate) found = device.type();
  }
  return found.empty() ? "TPU" : found;
}

bool IsAccelerator(std::string_view type) {
  return type != "CPU" && type != "TPU_SYSTEM" && !type.starts_with("XLA_");
}

absl::StatusOr<Topology> Topology::Create(TopologySpec spec) {
  if (spec.devices.empty()) return Invalid("a topology needs at least one device");
  if (std::ssize(spec.devices) > limits::kDevices) {
    return Invalid("there are more devices than the limit of ", limits::kDevices);
  }
  for (DeviceSpec& device : spec.devices) PODSIM_RETURN_IF_ERROR(Complete(device, spec));
  PODSIM_RETURN_IF_ERROR(CheckDeviceTypes(spec));
  if (spec.collectives && !IsSound(*spec.collectives))
    return Invalid("the figures of 'collectives' must be positive, and its shares at most 1");
  const auto data = std::make_shared<Data>();
  data->spec = std::move(spec);
  PODSIM_RETURN_IF_ERROR(data->IndexNames());
  PODSIM_RETURN_IF_ERROR(data->AssignIds());
  if (!data->spec.links) AddDefaultNetwork(data->hosts, data->spec);
  Topology topology(data);
  PODSIM_RETURN_IF_ERROR(CheckLinks(topology));
  PODSIM_RETURN_IF_ERROR(CheckCoords(topology));
  return topology;
}

const TopologySpec& Topology::spec() const { return data_->spec; }
const std::string& Topology::full_name(int index) const { return data_->full_names[index]; }
const std::vector<Topology::Host>& Topology::hosts() const { return data_->hosts; }
int Topology::host_of(int index) const { return data_->host_of[index]; }
const std::vector<int>& Topology::numbered() const { return data_->numbered; }
int Topology::id_limit() const { return static_cast<int>(data_->index_of_id.size()); }

std::string Topology::ShortName(int index) const {
  const DeviceName& name = device(index).name;
  if (hosts().size() == 1) return Cat(*name.type, ":", *name.id);
  if (!data_->one_job) return full_name(index);
  return DeviceName{.task = name.task, .type = name.type, .id = name.id}.ToString();
}

std::string Topology::NodeName(int node) const {
  return node < device_count() ? ShortName(node) : spec().switches[node - device_count()];
}

std::optional<int> Topology::HostCpuOf(int index) const {
  const auto found = data_->index_of_name.find(hosts()[host_of(index)].name + "/device:CPU:0");
  return found == data_->index_of_name.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Topology::IndexOfId(int64_t id) const {
  if (id < 0 || id >= id_limit() || data_->index_of_id[id] < 0) return std::nullopt;
  return data_->index_of_id[id];
}

// Only the devices that could match are tried: those with the pattern's whole name, task or number.
std::vector<int> Topology::Match(const DeviceName& pattern) const {
  std::vector<int> matches;
  const auto consider = [&](int index) {
    if (pattern.Matches(device(index).name)) matches.push_back(index);
  };
  if (pattern.IsFull()) {
    const auto found = data_->index_of_name.find(pattern.ToString());
    if (found != data_->index_of_name.end()) matches.push_back(found->second);
  } else if (pattern.id && !pattern.task) {
    if (const auto same = data_->by_number.find(*pattern.id); same != data_->by_number.end())
      std::ranges::for_each(same->second, consider);
  } else if (!pattern.task) {
    for (int index = 0; index < device_count(); ++index) consider(index);
  } else if (const auto found = data_->hosts_of_task.find(*pattern.task);
             found != data_->hosts_of_task.end()) {
    for (const int host : found->second) {
      for (const int index : hosts()[host].devices) consider(index);
    }
    std::sort(matches.begin(), matches.end());
  }
  return matches;
}

absl::StatusOr<DeviceName> Topology::NameOf(const DeviceRef& device) const {
  if (device.name() != nullptr) return DeviceName::Parse(*device.name());
  if (const std::optional<int> index = IndexOfId(*device.id())) return devices()[*index].name;
  return Refuse(Reason::kUnknownDevice, "no device has the id ", *device.id(), "; the ids are ",
                numbered().empty() ? "none" : Ranges(ids()));
}

absl::StatusOr<int> Topology::Find(const DeviceRef& device) const {
  if (device.id() != nullptr && IndexOfId(*device.id())) return *IndexOfId(*device.id());
  PODSIM_ASSIGN_OR_RETURN(const DeviceName name, NameOf(device));
  const std::vector<int> matches = Match(name);
  if (matches.size() == 1) return matches[0];
  std::vector<std::string> names;
  for (const int index : matches.empty() ? Match({}) : matches) names.push_back(ShortName(index));
  return Refuse(
      Reason::kUnknownDevice, Quoted(device.ToString()),
      matches.empty() ? " matches no device; there are " : " must match one device, but matches ",
      ListSome(names));
}

std::vector<int> Topology::ids() const {
  std::vector<int> ids;
  ids.reserve(numbered().size());
  for (const int index : numbered()) ids.push_back(*device(index).id);
  return ids;
}

absl::StatusOr<int> Topology::IdOf(const DeviceRef& device) const {
  PODSIM_ASSIGN_OR_RETURN(const int index, Find(device));
  if (const std::optional<int>& id = devices()[index].id) return *id;
  return Refuse(Reason::kUnknownDevice, ShortName(index),
                " has no id: where there are accelerators, only they have ids");
}

bool Topology::IsCalibrated() const {
  const CalibrationReach reach =
      spec().collectives ? spec().collectives->calibrated : CalibrationReach::kNone;
  if (reach != CalibrationReach::kFabric) return reach == CalibrationReach::kNetwork;
  DisjointSets fabrics(node_count());
  for (const Link& link : links()) {
    if (link.kind == LinkKind::kFabric) fabrics.Join(link.from, link.to);
  }
  return std::all_of(numbered().begin(), numbered().end(), [&](int device) {
    return fabrics.Find(device) == fabrics.Find(numbered()[0]);
  });
}

int Topology::TypePriority(std::string_view type) const {
  const auto declared = spec().device_types.find(type);
  if (declared != spec().device_types.end() && declared->second.priority) {
    return *declared->second.priority;
  }
  // As TensorFlow registers its device factories.
  constexpr int kGpuPriority = 210;
  constexpr int kCpuPriority = 60;
  constexpr int kDefaultPriority = 50;
  if (type == "GPU") return kGpuPriority;
  return type == "CPU" ? kCpuPriority : kDefaultPriority;
}

}  // namespace podsim
