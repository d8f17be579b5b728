// TPUs of a known kind are joined chip to chip, as their coords say. Every other device hangs from
// its host's PCIe switch, a host's other accelerators also share a fabric switch, and the hosts
// meet at one network switch.

#include "podsim/sim/topology/hardware/default_network.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/topology/hardware/tpu_generations.h"
#include "podsim/sim/topology/hardware/twisted_torus.h"

namespace podsim {
namespace {

using namespace std::chrono_literals;

// Round figures of the right order, not those of any one machine.
constexpr Link kFabric{.bandwidth = 100e9, .latency = 1us};
constexpr Link kPcie{.bandwidth = 32e9, .latency = 1us, .kind = LinkKind::kPcie};
constexpr Link kDefaultHostMemory{.bandwidth = 100e9, .latency = 500ns, .kind = LinkKind::kPcie};
constexpr Link kNetwork{.bandwidth = 25e9, .latency = 5us, .kind = LinkKind::kNetwork};
constexpr Duration kIciHop = 1us;

// A TPU host's memory is taken to keep up with all its chips at once.
double PcieRateOfTpus(const TopologySpec& spec, const Topology::Host& host,
                      const std::vector<bool>& on_ici) {
  double rate = 0;
  for (const int index : host.devices) {
    const DeviceSpec& device = spec.devices[index];
    if (on_ici[index] && device.core_on_chip == 0) rate += GenerationOfKind(device.kind)->chip.pcie;
  }
  return rate;
}

void Connect(TopologySpec& spec, int from, int to, Link link, double bandwidth = 0) {
  link.from = from;
  link.to = to;
  if (bandwidth > 0) link.bandwidth = bandwidth;
  spec.links->push_back(link);
}

// The next chip along the axis. Past an edge that does not wrap, there is no chip at that place.
std::array<int, 3> NextChip(std::array<int, 3> chip, int axis, const SliceShape& shape,
                            const TpuGeneration& generation) {
  ++chip[axis];
  if (chip[axis] == shape[axis] && generation.Wraps(shape, axis)) chip[axis] = 0;
  return chip;
}

// A chip's ICI links end at its first core, and its other cores hang off that one. Returns false,
// with nothing laid, unless every core has a place of its own on a chip with a first core.
bool LayIciOfSlice(const std::vector<int>& slice, TopologySpec& spec) {
  absl::flat_hash_map<std::array<int, 4>, int> device_at;
  SliceShape shape = {1, 1, 1};
  for (const int index : slice) {
    const DeviceSpec& tpu = spec.devices[index];
    const std::array at = {tpu.coords[0], tpu.coords[1], tpu.coords[2], tpu.core_on_chip};
    const bool is_free = device_at.emplace(at, index).second;
    if (!is_free) return false;
    for (int axis = 0; axis < 3; ++axis) shape[axis] = std::max(shape[axis], at[axis] + 1);
  }
  const auto first_core = [&](const auto& at) {
    const auto found = device_at.find({at[0], at[1], at[2], 0});
    return found == device_at.end() ? -1 : found->second;
  };
  for (const int index : slice) {
    if (first_core(spec.devices[index].coords) < 0) return false;
  }
  const std::optional<TwistedTorus> twisted =
      spec.twisted ? TwistedTorus::OfShape(shape) : std::nullopt;
  for (const int index : slice) {
    const DeviceSpec& tpu = spec.devices[index];
    const TpuGeneration& generation = *GenerationOfKind(tpu.kind);
    if (tpu.core_on_chip != 0) {
      // Cores with no link of their own meet in the chip's memory.
      Connect(spec, first_core(tpu.coords), index, {},
              generation.chip.die_to_die.value_or(*tpu.figures.memory_bandwidth));
      continue;
    }
    for (int axis = 0; axis < 3; ++axis) {
      const std::array chip = {tpu.coords[0], tpu.coords[1], tpu.coords[2]};
      const std::array<int, 3> next =
          twisted ? twisted->Next(chip, axis) : NextChip(chip, axis, shape, generation);
      if (const int neighbour = first_core(next); neighbour >= 0) {
        Connect(spec, index, neighbour, {.latency = kIciHop}, generation.chip.ici);
      }
    }
  }
  return true;
}

// Returns which devices are on an ICI mesh.
std::vector<bool> LayIci(TopologySpec& spec) {
  std::map<int, std::vector<int>> slices;
  for (int index = 0; index < std::ssize(spec.devices); ++index) {
    const DeviceSpec& device = spec.devices[index];
    if (device.coords.size() == 3 && GenerationOfKind(device.kind) != nullptr) {
      slices[device.slice].push_back(index);
    }
  }
  std::vector<bool> on_ici(spec.devices.size());
  for (const auto& [number, slice] : slices) {
    const size_t links_before = spec.links->size();
    const bool is_laid = LayIciOfSlice(slice, spec);
    if (!is_laid) continue;
    // A slice with holes may have no two chips side by side.
    if (spec.links->size() > links_before) spec.routing = Routing::kDimensionOrder;
    for (const int index : slice) on_ici[index] = true;
  }
  return on_ici;
}

// A machine whose accelerators are all on ICI runs its collectives as their generation does.
void AddTpuLibrary(const std::vector<bool>& on_ici, TopologySpec& spec) {
  const TpuGeneration* generation = nullptr;
  for (int index = 0; index < std::ssize(spec.devices); ++index) {
    const DeviceSpec& device = spec.devices[index];
    if (!IsAccelerator(device.type())) continue;
    if (!on_ici[index]) return;
    generation = GenerationOfKind(device.kind);
  }
  if (generation != nullptr) spec.collectives = generation->LibraryModel();
}

}  // namespace

int AddSwitch(TopologySpec& spec, std::string name) {
  spec.switches.push_back(std::move(name));
  return static_cast<int>(spec.devices.size() + spec.switches.size()) - 1;
}

std::string HostSwitchName(const Topology::Host& host, std::string_view name) {
  return Cat(host.name, "/switch:", name);
}

absl::StatusOr<Topology> WithMoreDevices(const Topology& topology,
                                         const std::vector<DeviceSpec>& more) {
  TopologySpec spec = topology.spec();
  const int old_count = topology.device_count();
  // Switches are numbered after the devices, and so move up.
  const auto added = static_cast<int>(more.size());
  for (Link& link : *spec.links) {
    if (link.from >= old_count) link.from += added;
    if (link.to >= old_count) link.to += added;
  }
  spec.devices.insert(spec.devices.end(), more.begin(), more.end());
  const auto is_accelerator = [](const DeviceSpec& device) {
    return IsAccelerator(device.name.type.value_or("CPU"));
  };
  const bool had_accelerators =
      std::any_of(topology.devices().begin(), topology.devices().end(), is_accelerator);
  int next_id = topology.id_limit();
  for (DeviceSpec& device : spec.devices) {
    // Until there is an accelerator the CPUs have the ids, so they are given out afresh.
    if (!had_accelerators) device.id.reset();
    if (had_accelerators && is_accelerator(device) && !device.id) {
      device.id = next_id;
      ++next_id;
    }
  }
  PODSIM_ASSIGN_OR_RETURN(const Topology unlinked, Topology::Create(spec));
  const auto switch_named = [&](const std::string& name, int otherwise) {
    const auto found = std::find(spec.switches.begin(), spec.switches.end(), name);
    return found == spec.switches.end()
               ? otherwise
               : unlinked.device_count() + static_cast<int>(found - spec.switches.begin());
  };
  for (int index = old_count; index < unlinked.device_count(); ++index) {
    const Topology::Host& host = unlinked.hosts()[unlinked.host_of(index)];
    if (index == host.devices[0]) {
      Connect(spec, index, switch_named("network", 0), kNetwork);
      continue;
    }
    Connect(spec, index, switch_named(HostSwitchName(host, "pcie"), host.devices[0]), kPcie);
    const int fabric = switch_named(HostSwitchName(host, "fabric"), -1);
    if (fabric >= 0 && is_accelerator(spec.devices[index])) Connect(spec, index, fabric, kFabric);
  }
  return Topology::Create(std::move(spec));
}

void AddDefaultNetwork(const std::vector<Topology::Host>& hosts, TopologySpec& spec) {
  spec.links.emplace();
  if (spec.devices.size() == 1) return;
  const std::vector<bool> on_ici = LayIci(spec);
  if (!spec.collectives) AddTpuLibrary(on_ici, spec);
  const int network = hosts.size() > 1 ? AddSwitch(spec, "network") : -1;
  for (const Topology::Host& host : hosts) {
    const int pcie = AddSwitch(spec, HostSwitchName(host, "pcie"));
    std::vector<int> switched;
    double tpu_network = 0;
    const double host_memory =
        std::max(kDefaultHostMemory.bandwidth, PcieRateOfTpus(spec, host, on_ici));
    for (const int index : host.devices) {
      const DeviceSpec& device = spec.devices[index];
      if (on_ici[index]) {
        if (device.core_on_chip != 0) continue;
        const TpuChip& chip = GenerationOfKind(device.kind)->chip;
        Connect(spec, index, pcie, kPcie, chip.pcie);
        tpu_network += chip.network;
      } else if (IsAccelerator(device.type())) {
        Connect(spec, index, pcie, kPcie);
        switched.push_back(index);
      } else {
        Connect(spec, index, pcie, kDefaultHostMemory, host_memory);
      }
    }
    if (switched.size() > 1) {
      const int fabric = AddSwitch(spec, HostSwitchName(host, "fabric"));
      for (const int index : switched) Connect(spec, index, fabric, kFabric);
    }
    if (network >= 0) Connect(spec, pcie, network, kNetwork, tpu_network);
  }
}

}  // namespace podsim
