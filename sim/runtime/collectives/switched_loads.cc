// A pair of members is on one fabric, or else in one domain (see domains.h), or else in two. Each
// of the three kinds is an exchange of its own, between ports.
//
// A port is where a device's traffic joins that of others: its fabric's switch, the switch behind
// its nearest NIC, or else the device itself. The way to a port carries all that the device sends.
// Ports at one node form a hub, and one breadth-first search from each hub routes all its traffic.
// That is shared among the shortest paths by their links' rates, as adaptive routing does. So 9,216
// GPUs on 288 leaf switches take 288 searches, for 85 million pairs.

#include "podsim/sim/runtime/collectives/switched_loads.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/engine/core/router.h"
#include "podsim/sim/runtime/collectives/domains.h"

namespace podsim {
namespace {

struct Port {
  int device = 0;
  // It exchanges with the ports of every other part.
  int part = 0;
  // Of the device's traffic.
  double share = 1;
  int node = 0;
  // From the device to the node, over two-way links.
  Route way;
};

struct Hub {
  int node = 0;
  int first_device = 0;
  double devices = 0;
  std::map<int, double> devices_by_part;
  Picos longest_way = 0;
};

class SwitchedExchange {
 public:
  SwitchedExchange(double bytes, Engine& engine, LinkLoads& loads)
      : bytes_(bytes), engine_(engine), router_(engine.network().router()), loads_(loads) {}

  absl::Status Run(const std::vector<int>& members) {
    std::vector<Port> network_ports;
    const std::vector<std::vector<int>> domains = SplitIntoDomains(members, engine_);
    for (int domain = 0; domain < std::ssize(domains); ++domain) {
      std::map<int, std::vector<Port>> ports_by_fabric;
      std::vector<Port> host_ports;
      for (const int position : domains[domain]) {
        const int device = members[position];
        const int fabric = router_.fabric_of(device);
        ports_by_fabric[fabric].push_back(FabricPort(device));
        host_ports.push_back({.device = device, .part = fabric, .node = device});
        if (domains.size() > 1) AddNetworkPorts(device, domain, network_ports);
      }
      for (const auto& [fabric, ports] : ports_by_fabric)
        ExchangeAmong(ports, /*is_on_fabric=*/true);
      ExchangeAmong(host_ports, /*is_on_fabric=*/false);
    }
    ExchangeAmong(network_ports, /*is_on_fabric=*/false);
    if (steps_ <= limits::kWork) return absl::OkStatus();
    return Refuse(Reason::kLimitExceeded, "routing an all_to_all of ", members.size(),
                  " devices on this network passes the limit of ", limits::kWork,
                  " steps\n  Choose another algorithm, or smaller groups.");
  }

 private:
  // Fewer pairs than this are a rounding error.
  static constexpr double kLeastPairs = 1e-4;

  struct Visit {
    int depth = 0;
    // Of the slowest of the shortest paths.
    Picos latency = 0;
    // Whether traffic ends here or passes through, and how much.
    bool is_used = false;
    double bytes = 0;
  };

  bool IsTwoWay(int channel) const { return !engine_.topology().links()[channel / 2].one_way; }

  Port FabricPort(int device) const {
    Route uplinks;
    for (const int channel : router_.ChannelsFrom(device)) {
      if (router_.kind_of(channel) == LinkKind::kFabric) uplinks.push_back(channel);
    }
    const bool hangs_from_switch =
        uplinks.size() == 1 && IsTwoWay(uplinks[0]) &&
        router_.target_of(uplinks[0]) >= engine_.topology().device_count();
    if (!hangs_from_switch) return {.device = device, .part = device, .node = device};
    return {
        .device = device, .part = device, .node = router_.target_of(uplinks[0]), .way = uplinks};
  }

  bool IsNetworkSwitch(int node) {
    const auto [entry, is_new] = is_network_switch_.try_emplace(node);
    if (!is_new) return entry->second;
    const auto is_network = [&](int channel) {
      return router_.kind_of(channel) == LinkKind::kNetwork;
    };
    entry->second = node >= engine_.topology().device_count() &&
                    std::ranges::all_of(router_.ChannelsFrom(node), is_network);
    return entry->second;
  }

  // The shortest ways over PCIe that end with a network link.
  std::vector<Route> WaysToNetwork(int device) {
    std::vector<Route> exits;
    std::vector<Route> frontier = {Route()};
    absl::flat_hash_set<int> seen = {device};
    while (exits.empty() && !frontier.empty()) {
      std::vector<Route> next;
      for (const Route& way : frontier) {
        for (const int channel :
             router_.ChannelsFrom(way.empty() ? device : router_.target_of(way.back()))) {
          ++steps_;
          const LinkKind kind = router_.kind_of(channel);
          if (kind == LinkKind::kFabric || !IsTwoWay(channel)) continue;
          const bool is_exit = kind == LinkKind::kNetwork;
          if (!is_exit && !seen.insert(router_.target_of(channel)).second) continue;
          std::vector<Route>& ways = is_exit ? exits : next;
          ways.push_back(way);
          ways.back().push_back(channel);
        }
      }
      frontier = std::move(next);
    }
    return exits;
  }

  // Where hosts are wired straight to each other, the way out depends on the peer.
  void AddNetworkPorts(int device, int part, std::vector<Port>& ports) {
    if (steps_ > limits::kWork) return;
    const std::vector<Route> ways = WaysToNetwork(device);
    const auto ends_at_switch = [&](const Route& way) {
      return IsNetworkSwitch(router_.target_of(way.back()));
    };
    if (ways.empty() || !std::ranges::all_of(ways, ends_at_switch)) {
      ports.push_back({.device = device, .part = part, .node = device});
      return;
    }
    double total_rate = 0;
    for (const Route& way : ways) total_rate += RateOf(way.back());
    for (const Route& way : ways)
      ports.push_back(
          {device, part, RateOf(way.back()) / total_rate, router_.target_of(way.back()), way});
  }

  void ExchangeAmong(const std::vector<Port>& ports, bool is_on_fabric) {
    std::map<int, double> part_sizes;
    double devices = 0;
    for (const Port& port : ports) {
      part_sizes[port.part] += port.share;
      devices += port.share;
    }
    if (part_sizes.size() < 2) return;
    is_on_fabric_ = is_on_fabric;
    std::map<int, Hub> hubs;
    for (const Port& port : ports) {
      const double bytes = bytes_ * port.share * (devices - part_sizes[port.part]);
      for (const int channel : port.way) {
        loads_.AddToChannel(channel, bytes, is_on_fabric);
        loads_.AddToChannel(ReverseOf(channel), bytes, is_on_fabric);
      }
      Hub& hub = hubs.try_emplace(port.node, Hub{port.node, port.device}).first->second;
      hub.devices += port.share;
      hub.devices_by_part[port.part] += port.share;
      hub.longest_way = std::max(hub.longest_way, engine_.links().LatencyOf(port.way));
    }
    for (const auto& [node, source] : hubs) {
      if (steps_ <= limits::kWork) SendFrom(source, hubs);
    }
  }

  double PairsBetween(const Hub& source, const Hub& target) {
    double pairs = source.devices * target.devices;
    for (const auto& [part, devices] : source.devices_by_part) {
      ++steps_;
      const auto same_part = target.devices_by_part.find(part);
      if (same_part != target.devices_by_part.end()) pairs -= devices * same_part->second;
    }
    return pairs;
  }

  void SendFrom(const Hub& source, const std::map<int, Hub>& hubs) {
    visits_.clear();
    visits_[source.node] = {};
    reached_ = {source.node};
    size_t expanded = 0;
    for (const auto& [node, target] : hubs) {
      const double pairs = PairsBetween(source, target);
      if (pairs < kLeastPairs) continue;
      while (!visits_.contains(node) && expanded < reached_.size())
        expanded = ExpandLevel(expanded);
      const auto visit = visits_.find(node);
      if (visit == visits_.end()) {
        loads_.AddUnreachable(source.first_device, target.first_device);
        continue;
      }
      visit->second.is_used = true;
      visit->second.bytes = pairs * bytes_;
      loads_.AddRouteLatency(
          Later(visit->second.latency, Later(source.longest_way, target.longest_way)));
    }
    for (size_t i = reached_.size() - 1; i > 0; --i) PassBack(reached_[i]);
  }

  // Expands the nodes from `first` on, which are the deepest so far. Returns where the new ones
  // begin.
  size_t ExpandLevel(size_t first) {
    const size_t end = reached_.size();
    for (size_t i = first; i < end; ++i) {
      const Visit here = visits_[reached_[i]];
      for (const int channel : router_.ChannelsFrom(reached_[i])) {
        ++steps_;
        if (!IsUsable(channel)) continue;
        const int node = router_.target_of(channel);
        const auto [entry, is_new] = visits_.try_emplace(node, Visit{.depth = here.depth + 1});
        if (is_new) reached_.push_back(node);
        Visit& there = entry->second;
        if (there.depth == here.depth + 1)
          there.latency = std::max(there.latency,
                                   Later(here.latency, engine_.links().channels[channel].latency));
      }
    }
    return end;
  }

  // Shares a node's bytes among the links that reach it from one level nearer the source.
  void PassBack(int node) {
    const Visit here = visits_[node];
    if (!here.is_used) return;
    Route feeders;
    double total_rate = 0;
    for (const int leaving : router_.ChannelsFrom(node)) {
      const auto before = visits_.find(router_.target_of(leaving));
      const bool is_nearer = before != visits_.end() && before->second.depth == here.depth - 1;
      if (!is_nearer || !IsUsable(ReverseOf(leaving))) continue;
      feeders.push_back(ReverseOf(leaving));
      total_rate += RateOf(ReverseOf(leaving));
    }
    for (const int channel : feeders) {
      const double bytes = here.bytes * RateOf(channel) / total_rate;
      Visit& before = visits_[router_.target_of(ReverseOf(channel))];
      loads_.AddToChannel(channel, bytes, is_on_fabric_);
      before.is_used = true;
      before.bytes += bytes;
    }
  }

  double RateOf(int channel) const {
    return static_cast<double>(engine_.links().channels[channel].healthy_capacity);
  }
  bool IsUsable(int channel) const {
    return RateOf(channel) > 0 && (!is_on_fabric_ || router_.kind_of(channel) == LinkKind::kFabric);
  }

  double bytes_;
  Engine& engine_;
  Router& router_;
  LinkLoads& loads_;
  absl::flat_hash_map<int, bool> is_network_switch_;
  int64_t steps_ = 0;

  // Of the exchange, and of the search, that are under way.
  bool is_on_fabric_ = false;
  absl::flat_hash_map<int, Visit> visits_;
  // In order of depth.
  std::vector<int> reached_;
};

}  // namespace

absl::Status AddSwitchedAllToAll(const std::vector<int>& members, double bytes, Engine& engine,
                                 LinkLoads& loads) {
  return SwitchedExchange(bytes, engine, loads).Run(members);
}

}  // namespace podsim
