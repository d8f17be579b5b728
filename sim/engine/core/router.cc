// A route is the first of these that works:
//
// 1. By rule: through the switch that both devices hang from, or in dimension order on a torus.
// 2. A shortest path over fabric links alone.
// 3. A shortest path over any links.
//
// Shortest paths come from a bidirectional breadth-first search, and are cached. Among paths of one
// length, it prefers more network links, then a wider narrowest link, and then a hash.
//
// Faults do not change a route unless one of its links is down. Steps 2 and 3 then find a detour.
#include "podsim/sim/engine/core/router.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "podsim/sim/base/support/disjoint_sets.h"
#include "podsim/sim/base/support/random.h"

namespace podsim {

Router::Router(Topology topology, const LinkState& links)
    : topology_(std::move(topology)),
      links_(&links),
      starts_(topology_.node_count() + 1),
      leaving_(2 * topology_.links().size()),
      uplink_(topology_.device_count(), kNoUplink) {
  if (topology_.spec().routing == Routing::kDimensionOrder) torus_.emplace(topology_);
  for (int channel = 0; channel < std::ssize(leaving_); ++channel) {
    targets_.push_back(TargetOf(topology_, channel));
    kinds_.push_back(topology_.links()[channel / 2].kind);
  }
  IndexChannelsBySource();
  FindFabrics();
}

// A counting sort. `starts_` first holds where each node's channels end, and filling them in from
// the back leaves it at their beginning.
void Router::IndexChannelsBySource() {
  const int channels = static_cast<int>(leaving_.size());
  for (int channel = 0; channel < channels; ++channel) ++starts_[targets_[ReverseOf(channel)]];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (int channel = channels - 1; channel >= 0; --channel) {
    const int source = targets_[ReverseOf(channel)];
    --starts_[source];
    leaving_[starts_[source]] = channel;
  }
}

void Router::FindFabrics() {
  DisjointSets fabrics(topology_.node_count());
  for (int channel = 0; channel < std::ssize(kinds_); ++channel) {
    if (kinds_[channel] != LinkKind::kFabric) continue;
    const Link& link = topology_.links()[channel / 2];
    fabrics.Join(link.from, link.to);
    const int source = targets_[ReverseOf(channel)];
    const bool is_device = source < std::ssize(uplink_);
    if (!is_device) continue;
    const bool is_only_uplink = uplink_[source] == kNoUplink && !link.one_way;
    uplink_[source] = is_only_uplink ? channel : kNoSingleUplink;
  }
  for (int node = 0; node < topology_.node_count(); ++node)
    fabric_of_.push_back(fabrics.Find(node));
}

bool Router::FindByRule(int from, int to, Route& route) const {
  const int up = uplink_[from];
  const int down = uplink_[to];
  const bool share_a_switch = up >= 0 && down >= 0 && targets_[up] == targets_[down];
  if (share_a_switch) {
    route.push_back(up);
    route.push_back(ReverseOf(down));
    return true;
  }
  return torus_ && torus_->Find(from, to, route);
}

bool Router::Find(int from, int to, Route& route) {
  if (!FindUsual(from, to, route)) return false;
  if (!links_->has_outage) return true;
  if (links_->is_dead[from] || links_->is_dead[to] || links_->Separates(from, to)) {
    route.clear();
    return false;
  }
  return !links_->Blocks(route) || FindDetour(from, to, route);
}

bool Router::FindUsual(int from, int to, Route& route) {
  route.resize(0);
  if (from == to || FindByRule(from, to, route)) return true;
  return FindShortest(from, to, /*up_only=*/false, usual_routes_, route);
}

bool Router::FindOtherWayRound(int from, int to, Route& route) const {
  route.resize(0);
  return torus_ && torus_->FindOtherWayRound(from, to, route);
}

bool Router::FindDetour(int from, int to, Route& route) {
  if (detours_epoch_ != links_->epoch) detours_.clear();
  detours_epoch_ = links_->epoch;
  return FindShortest(from, to, /*up_only=*/true, detours_, route);
}

bool Router::FindShortest(int from, int to, bool up_only, RouteCache& cache, Route& route) {
  constexpr size_t kMostKept = size_t{1} << 20;
  if (cache.size() == kMostKept) cache.clear();
  const auto [entry, is_new] = cache.try_emplace({from, to});
  if (is_new) {
    const bool is_on_fabric =
        fabric_of_[from] == fabric_of_[to] &&
        Search(from, to, {.fabric_only = true, .up_only = up_only}, entry->second);
    if (!is_on_fabric) Search(from, to, {.up_only = up_only}, entry->second);
  }
  route = entry->second;
  return !route.empty();
}

// It always expands the side with fewer links to try, so that a route through a switch of 100,000
// ports never has to list them.
bool Router::Search(int from, int to, Scope scope, Route& route) {
  // Visits that bear an older number count as not made, so they need no clearing.
  ++search_;
  BeginSide(from_source_, from);
  BeginSide(from_target_, to);
  const bool are_devices = std::max(from, to) < topology_.device_count();
  EcmpHash ecmp{.is_within_host = are_devices && topology_.host_of(from) == topology_.host_of(to)};
  ecmp.salt = ecmp.is_within_host ? Mix(LabelWithinHost(from), LabelWithinHost(to)) : Mix(from, to);
  while (!from_source_.frontier.empty() && !from_target_.frontier.empty()) {
    const bool is_source_cheaper = from_source_.fan_out <= from_target_.fan_out;
    Side& side = is_source_cheaper ? from_source_ : from_target_;
    const Side& other = is_source_cheaper ? from_target_ : from_source_;
    Expand(side, scope, ecmp);
    if (const std::optional<int> meeting = FindMeeting(side, other, ecmp)) {
      TraceRoute(from, *meeting, to, route);
      return true;
    }
  }
  return false;
}

void Router::BeginSide(Side& side, int start) {
  side.visits.resize(topology_.node_count());
  side.visits[start] = {.search = search_, .narrowest = kSaturated};
  side.frontier = {start};
  side.fan_out = std::ssize(ChannelsFrom(start));
}

void Router::Expand(Side& side, Scope scope, const EcmpHash& ecmp) {
  const bool walks_against_traffic = &side == &from_target_;
  const auto merit_of = [](const Visit& visit) {
    return std::tuple(visit.network_links, visit.narrowest, visit.tie_break);
  };
  work_ += side.fan_out;
  reached_.clear();
  for (const int node : side.frontier) {
    const Visit here = side.visits[node];
    uint64_t label_within_host = ecmp.is_within_host ? Mix(ecmp.salt, LabelWithinHost(node)) : 0;
    for (const int leaving : ChannelsFrom(node)) {
      ++label_within_host;
      const int channel = walks_against_traffic ? ReverseOf(leaving) : leaving;
      const LinkState::Channel& link = links_->channels[channel];
      const Rate narrowest = std::min(here.narrowest, link.healthy_capacity);
      const bool is_usable = narrowest != 0 && !(scope.up_only && link.is_down) &&
                             (!scope.fabric_only || kinds_[channel] == LinkKind::kFabric);
      if (!is_usable) continue;
      const Visit arrival{
          .search = search_,
          .depth = here.depth + 1,
          .channel = channel,
          .narrowest = narrowest,
          .network_links = here.network_links + (kinds_[channel] == LinkKind::kNetwork ? 1 : 0),
          .tie_break = Mix(ecmp.salt, ecmp.is_within_host ? label_within_host : channel)};
      Visit& there = side.visits[targets_[leaving]];
      if (there.search != search_) {
        reached_.push_back(targets_[leaving]);
        there = arrival;
      } else if (there.depth == arrival.depth && merit_of(arrival) > merit_of(there)) {
        there = arrival;
      }
    }
  }
  side.frontier.swap(reached_);
  side.fan_out = 0;
  for (const int node : side.frontier) side.fan_out += std::ssize(ChannelsFrom(node));
}

std::optional<int> Router::FindMeeting(const Side& side, const Side& other,
                                       const EcmpHash& ecmp) const {
  std::optional<int> meeting;
  std::tuple<int, Rate, uint64_t> best_merit;
  for (const int node : side.frontier) {
    const Visit& ours = side.visits[node];
    const Visit& theirs = other.visits[node];
    if (theirs.search != search_) continue;
    const std::tuple merit(ours.network_links + theirs.network_links,
                           std::min(ours.narrowest, theirs.narrowest),
                           Mix(ecmp.salt, ecmp.is_within_host ? LabelWithinHost(node) : node));
    if (merit > best_merit) {
      best_merit = merit;
      meeting = node;
    }
  }
  return meeting;
}

// Each visit names the channel towards its side's start, so both halves are read from the meeting.
void Router::TraceRoute(int from, int meeting, int to, Route& route) const {
  for (int node = meeting; node != from;) {
    const int channel = from_source_.visits[node].channel;
    route.push_back(channel);
    node = targets_[ReverseOf(channel)];
  }
  std::reverse(route.begin(), route.end());
  for (int node = meeting; node != to;) {
    const int channel = from_target_.visits[node].channel;
    route.push_back(channel);
    node = targets_[channel];
  }
}

uint64_t Router::LabelWithinHost(int node) const {
  if (node < topology_.device_count()) {
    const int first_of_host = topology_.hosts()[topology_.host_of(node)].devices[0];
    return node - first_of_host;
  }
  // A switch's name has its host before the last slash.
  const std::string_view name = topology_.spec().switches[node - topology_.device_count()];
  return Mix(0, name.substr(name.rfind('/') + 1));
}

}  // namespace podsim
