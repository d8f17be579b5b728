#include "podsim/sim/topology/internal/default_network.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/topology/internal/tpu_generations.h"

namespace podsim {
namespace {

using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ns;

// Round figures of the right order, not those of any one machine.
constexpr Link kFabric{.bandwidth = 100e9, .latency = 1us};
constexpr Link kPcie{.bandwidth = 32e9, .latency = 1us, .kind = LinkKind::kPcie};
constexpr Link kHostMemory{.bandwidth = 100e9, .latency = 500ns, .kind = LinkKind::kPcie};
constexpr Link kNetwork{.bandwidth = 25e9, .latency = 5us, .kind = LinkKind::kNetwork};
constexpr Duration kIciHop = 1us;

void Connect(TopologySpec& spec, int from, int to, Link link, double bandwidth = 0) {
  link.from = from;
  link.to = to;
  if (bandwidth > 0) link.bandwidth = bandwidth;
  spec.links->push_back(link);
}

// A chip's ICI links end at its first core, and its other cores hang off that one. Returns false,
// with nothing laid, unless every core has a place of its own on a chip with a first core.
bool LayIci(const std::vector<int>& slice, TopologySpec& spec) {
  absl::flat_hash_map<std::array<int, 4>, int> device_at;
  SliceShape shape = {1, 1, 1};
  for (const int index : slice) {
    const DeviceSpec& tpu = spec.devices[index];
    const std::array at = {tpu.coords[0], tpu.coords[1], tpu.coords[2], tpu.core_on_chip};
    if (!device_at.emplace(at, index).second) return false;
    for (int axis = 0; axis < 3; ++axis) shape[axis] = std::max(shape[axis], at[axis] + 1);
  }
  const auto first_core = [&](std::vector<int> at) {
    const auto found = device_at.find({at[0], at[1], at[2], 0});
    return found == device_at.end() ? -1 : found->second;
  };
  for (const int index : slice) {
    if (first_core(spec.devices[index].coords) < 0) return false;
  }
  for (const int index : slice) {
    const DeviceSpec& tpu = spec.devices[index];
    const TpuGeneration& generation = *GenerationOfKind(tpu.kind);
    if (tpu.core_on_chip != 0) {
      Connect(spec, first_core(tpu.coords), index, {}, *tpu.figures.memory_bandwidth);
      continue;
    }
    for (int axis = 0; axis < 3; ++axis) {
      std::vector<int> next = tpu.coords;
      if (++next[axis] == shape[axis] && generation.Wraps(shape, axis)) next[axis] = 0;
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
    if (!LayIci(slice, spec)) continue;
    spec.routing = Routing::kDimensionOrder;
    for (const int index : slice) on_ici[index] = true;
  }
  return on_ici;
}

}  // namespace

int AddSwitch(TopologySpec& spec, std::string name) {
  spec.switches.push_back(std::move(name));
  return static_cast<int>(spec.devices.size() + spec.switches.size()) - 1;
}

std::string HostSwitchName(const Topology::Host& host, std::string_view name) {
  return Cat(host.name, "/switch:", name);
}

void AddDefaultNetwork(const std::vector<Topology::Host>& hosts, TopologySpec& spec) {
  spec.links.emplace();
  if (spec.devices.size() == 1) return;
  const std::vector<bool> on_ici = LayIci(spec);
  const int network = hosts.size() > 1 ? AddSwitch(spec, "network") : -1;
  for (const Topology::Host& host : hosts) {
    const int pcie = AddSwitch(spec, HostSwitchName(host, "pcie"));
    std::vector<int> switched;
    double tpu_network = 0;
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
        Connect(spec, index, pcie, kHostMemory);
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
