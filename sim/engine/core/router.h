// Finds routes on demand. Nothing here is quadratic in devices.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/engine/internal/torus_routes.h"

namespace podsim {

class Router {
 public:
  // `links` must outlive the router.
  Router(Topology topology, const LinkState& links);

  // Between two devices, round any link that is down. False if there is no way.
  bool Find(int from, int to, Route& route);
  // The same on the healthy machine, which is what collectives are planned for.
  bool FindUsual(int from, int to, Route& route);
  // See TorusRoutes.
  bool FindOtherWayRound(int from, int to, Route& route) const;
  // Between any two nodes, over links that are up.
  bool FindDetour(int from, int to, Route& route);

  // The channels that leave a node.
  absl::Span<const int> ChannelsFrom(int node) const {
    return absl::MakeConstSpan(leaving_).subspan(starts_[node], starts_[node + 1] - starts_[node]);
  }

  int target_of(int channel) const { return targets_[channel]; }
  LinkKind kind_of(int channel) const { return kinds_[channel]; }
  // Equal for nodes that fabric links alone join.
  int fabric_of(int node) const { return fabric_of_[node]; }
  // Channels looked at so far.
  int64_t work() const { return work_; }

 private:
  static constexpr int kNoUplink = -1;
  static constexpr int kNoSingleUplink = -2;

  // How one side of a search reached a node.
  struct Visit {
    uint32_t search = 0;
    int depth = 0;
    int channel = -1;
    Rate narrowest = 0;
    // A route would rather cross the network's spine than detour through a host to another NIC.
    int network_links = 0;
    // Decides between routes that are otherwise equal.
    uint64_t tie_break = 0;
  };
  struct Side {
    std::vector<Visit> visits;
    std::vector<int> frontier;
    // The channels that leave the frontier.
    int64_t fan_out = 0;
  };

  // Equal routes are chosen by a hash of their ends, which spreads flows as ECMP does. A route
  // within a host hashes labels that are local to it, so that equal hosts route alike.
  struct EcmpHash {
    uint64_t salt = 0;
    bool is_within_host = false;
  };

  // The channels that a search may take.
  struct Scope {
    bool fabric_only = false;
    bool up_only = false;
  };
  // By its ends. An empty route means that there is none.
  using RouteCache = absl::flat_hash_map<std::pair<int, int>, Route>;

  void IndexChannelsBySource();
  void FindFabrics();

  bool FindByRule(int from, int to, Route& route) const;
  bool FindShortest(int from, int to, bool up_only, RouteCache& cache, Route& route);
  bool Search(int from, int to, Scope scope, Route& route);
  void BeginSide(Side& side, int start);
  // Adds a level to a side.
  void Expand(Side& side, Scope scope, const EcmpHash& ecmp);
  // The best node of the side's frontier that the other side has reached too.
  std::optional<int> FindMeeting(const Side& side, const Side& other, const EcmpHash& ecmp) const;
  void TraceRoute(int from, int meeting, int to, Route& route) const;
  // The same for nodes that have the same place in different hosts.
  uint64_t LabelWithinHost(int node) const;

  Topology topology_;
  const LinkState* links_;
  std::optional<TorusRoutes> torus_;
  // The channels by source, as compressed rows: a node's begin at `starts_[node]` in `leaving_`.
  std::vector<int> starts_;
  std::vector<int> leaving_;
  // By channel.
  std::vector<int> targets_;
  std::vector<LinkKind> kinds_;
  // By node: which nodes fabric links alone join it to.
  std::vector<int> fabric_of_;
  // By device: its one two-way fabric channel, or else kNoUplink or kNoSingleUplink.
  std::vector<int> uplink_;

  Side from_source_;
  Side from_target_;
  std::vector<int> reached_;
  uint32_t search_ = 0;
  int64_t work_ = 0;
  RouteCache usual_routes_;
  // Found since the links last changed.
  RouteCache detours_;
  int64_t detours_epoch_ = 0;
};

}  // namespace podsim
