#include "podsim/sim/topology/internal/gpu_host.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/internal/default_network.h"

namespace podsim {
namespace {

using namespace std::chrono_literals;

// Assumed, and of the right order. A calibration fits what software adds to them.
constexpr Duration kNvLinkLatency = 200ns;
constexpr Duration kPcieLatency = 250ns;
constexpr Duration kCableLatency = 500ns;
constexpr double kHostMemory = 100e9;
constexpr double kBetweenSockets = 40e9;
// Half of a 64-port switch faces the hosts.
constexpr int kLeafPorts = 32;

}  // namespace

int GpuHost::AddNode(std::string name) {
  switches_.push_back(std::move(name));
  return gpus_ + static_cast<int>(switches_.size());
}

int GpuHost::AddSocket() {
  const int socket = AddNode(Cat("socket", sockets_.size()));
  if (sockets_.empty()) AddPcie(kCpu, socket, kHostMemory);
  for (const int other : sockets_) AddPcie(other, socket, kBetweenSockets);
  return sockets_.emplace_back(socket);
}

int GpuHost::AddBridge() { return AddNode(Cat("pcie", bridges_++)); }

int GpuHost::AddNic(double bandwidth) {
  nics_.push_back({AddNode(Cat("nic", nics_.size())), bandwidth});
  return nics_.back().node;
}

void GpuHost::AddPcie(int from, int to, double bandwidth) {
  links_.push_back({from, to, bandwidth, kPcieLatency, false, LinkKind::kPcie});
}

void GpuHost::AddNvLink(int from, int to, double bandwidth) {
  links_.push_back({from, to, bandwidth, kNvLinkLatency});
}

GpuHost GpuHost::WithBondedNics() const {
  GpuHost bonded = *this;
  bonded.nics_.clear();
  // By bridge: the port, and its link.
  std::map<int, std::pair<size_t, size_t>> ports;
  for (const Nic& nic : nics_) {
    const auto link = std::find_if(links_.begin(), links_.end(),
                                   [&](const Link& l) { return l.from == nic.node; });
    const auto [port, is_new] =
        ports.try_emplace(link->to, bonded.nics_.size(), link - links_.begin());
    if (is_new) {
      bonded.nics_.push_back(nic);
      continue;
    }
    bonded.nics_[port->second.first].bandwidth += nic.bandwidth;
    bonded.links_[port->second.second].bandwidth += link->bandwidth;
  }
  return bonded;
}

void GpuHost::AddNetwork(const std::vector<int>& ports, const MachineOptions& options,
                         TopologySpec& spec) const {
  const bool has_rails = options.network == NetworkShape::kRail;
  const int per_leaf = options.hosts_per_leaf.value_or(
      has_rails ? kLeafPorts : std::max(1, kLeafPorts / nic_count()));
  // By row of hosts and rail: the switch, and what its hosts can send.
  std::map<std::pair<int, int>, std::pair<int, double>> leaves;
  for (int i = 0; i < std::ssize(ports); ++i) {
    const int nic = i % nic_count();
    const auto [leaf, is_new] =
        leaves.try_emplace({i / nic_count() / per_leaf, has_rails ? nic : 0});
    if (is_new) leaf->second.first = AddSwitch(spec, Cat("leaf", leaves.size() - 1));
    leaf->second.second += nics_[nic].bandwidth;
    spec.links->push_back({ports[i], leaf->second.first, nics_[nic].bandwidth, kCableLatency, false,
                           LinkKind::kNetwork});
  }
  if (leaves.size() == 1) return;
  const int spine = AddSwitch(spec, "spine");
  for (const auto& [place, leaf] : leaves) {
    spec.links->push_back({leaf.first, spine, leaf.second / options.oversubscription.value_or(1),
                           kCableLatency, false, LinkKind::kNetwork});
  }
}

TopologySpec GpuHost::Replicate(const MachineOptions& options, int hosts_per_fabric) const {
  const int hosts = options.hosts.value_or(1);
  if (int64_t{hosts} * (1 + gpus_) > limits::kDevices ||
      hosts * (std::ssize(links_) + nic_count()) > limits::kLinks) {
    throw BadInput(Cat("that is more than the limit of ", limits::kDevices, " devices or ",
                       limits::kLinks, " links"));
  }
  const GpuHost host = hosts > 1 ? WithBondedNics() : *this;
  TopologySpec spec{.links = std::vector<Link>(), .ordering = Ordering::kNccl};
  spec.devices.reserve(static_cast<size_t>(hosts) * (1 + gpus_));
  for (int task = 0; task < hosts; ++task) {
    spec.devices.push_back({.name = {"worker", 0, task, "CPU", 0}});
    for (int gpu = 0; gpu < gpus_; ++gpu)
      spec.devices.emplace_back(gpu_).name = {"worker", 0, task, "GPU", gpu};
  }
  const bool has_nvswitch = std::any_of(links_.begin(), links_.end(),
                                        [](const Link& link) { return link.to == kNvSwitch; });
  std::vector<int> ports;
  int nvswitch = 0;
  for (int task = 0; task < hosts; ++task) {
    const Topology::Host owner{Cat("/job:worker/replica:0/task:", task)};
    if (has_nvswitch && task % hosts_per_fabric == 0) {
      nvswitch = AddSwitch(spec, hosts_per_fabric == 1 ? HostSwitchName(owner, "nvswitch")
                                                       : Cat("nvswitch", task / hosts_per_fabric));
    }
    const int first_switch = static_cast<int>(spec.devices.size() + spec.switches.size());
    for (const std::string& name : switches_) AddSwitch(spec, HostSwitchName(owner, name));
    const auto place = [&](int node) {
      if (node == kNvSwitch) return nvswitch;
      return node <= gpus_ ? (task * (1 + gpus_)) + node : first_switch + node - 1 - gpus_;
    };
    for (Link link : host.links_) {
      link.from = place(link.from);
      link.to = place(link.to);
      spec.links->push_back(link);
    }
    for (const Nic& nic : host.nics_) ports.push_back(place(nic.node));
  }
  if (hosts > 1) host.AddNetwork(ports, options, spec);
  return spec;
}

DeviceSpec DeviceOf(const GpuModel& gpu) {
  return {.kind = gpu.kinds[0], .compute_capability = gpu.compute_capability};
}

const GpuModel& GpuNamed(std::string_view name) {
  const GpuModel* gpu = GpuCatalog::Get().Named(name);
  if (gpu == nullptr) throw BadInput(Unknown("GPU", name, GpuCatalog::Get().GpuNames()));
  return *gpu;
}

TopologySpec MakeGpuMachine(const GpuMachine& machine, MachineOptions options) {
  const GpuModel& gpu = GpuNamed(options.gpu.value_or(machine.gpu));
  GpuHost host(machine.gpus, DeviceOf(gpu));
  const std::array sockets = {host.AddSocket(), host.AddSocket()};
  const int per_nic = machine.gpus / machine.nics;
  for (int nic = 0; nic < machine.nics; ++nic) {
    const int bridge = host.AddBridge();
    host.AddPcie(bridge, sockets[2 * nic / machine.nics], gpu.pcie);
    host.AddPcie(host.AddNic(options.nic_bandwidth.value_or(machine.nic_bandwidth)), bridge,
                 gpu.pcie);
    for (int i = 0; i < per_nic; ++i)
      host.AddPcie(GpuHost::Gpu((nic * per_nic) + i), bridge, gpu.pcie);
  }
  for (const std::vector<int>& pair : machine.wiring) {
    host.AddNvLink(GpuHost::Gpu(pair[0]), GpuHost::Gpu(pair[1]), pair[2] * gpu.nvlink);
  }
  for (int i = 0; machine.wiring.empty() && i < machine.gpus; ++i) {
    host.AddNvLink(GpuHost::Gpu(i), GpuHost::kNvSwitch, gpu.nvlinks * gpu.nvlink);
  }
  options.hosts = options.hosts.value_or(machine.hosts_per_fabric);
  options.network = options.network.value_or(machine.network == "rail" ? NetworkShape::kRail
                                                                       : NetworkShape::kFatTree);
  TopologySpec spec = host.Replicate(options, machine.hosts_per_fabric);
  spec.name = machine.name;
  spec.collectives = machine.collectives;
  if (GpuCatalog::Get().MachineLike(gpu) != &machine)
    spec.collectives->calibrated = CalibrationReach::kNone;
  return spec;
}

}  // namespace podsim
