#include "podsim/sim/engine/core/router.h"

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
      uplink_(topology_.device_count(), -1) {
  if (topology_.spec().routing == Routing::kDimensionOrder) torus_.emplace(topology_);
  DisjointSets fabrics(topology_.node_count());
  for (int channel = 0; channel < std::ssize(leaving_); ++channel) {
    const Link& link = topology_.links()[channel / 2];
    const int source = SourceOf(topology_, channel);
    ++starts_[source];
    targets_.push_back(TargetOf(topology_, channel));
    kinds_.push_back(link.kind);
    if (link.kind != LinkKind::kFabric) continue;
    fabrics.Join(link.from, link.to);
    if (source < std::ssize(uplink_))
      uplink_[source] = uplink_[source] == -1 && !link.one_way ? channel : -2;
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (int channel = static_cast<int>(leaving_.size()) - 1; channel >= 0; --channel) {
    leaving_[--starts_[targets_[channel ^ 1]]] = channel;
  }
  for (int node = 0; node < topology_.node_count(); ++node)
    fabric_of_.push_back(fabrics.Find(node));
}

bool Router::FindByRule(int from, int to, Route& route) const {
  const int up = uplink_[from];
  const int down = uplink_[to];
  if (up >= 0 && down >= 0 && targets_[up] == targets_[down]) {
    route.push_back(up);
    route.push_back(down ^ 1);
  } else if (!torus_ || !torus_->Find(from, to, route)) {
    return false;
  }
  return !links_->has_outage || std::all_of(route.begin(), route.end(), [&](int channel) {
    return links_->channels[channel].capacity > 0;
  });
}

bool Router::Find(int from, int to, Route& route) {
  route.resize(0);
  if (links_->has_outage &&
      (links_->is_dead[from] || links_->is_dead[to] || links_->Separates(from, to))) {
    return false;
  }
  if (from == to || FindByRule(from, to, route)) return true;

  constexpr size_t kMostKept = size_t{1} << 20;
  if (found_epoch_ != links_->epoch || found_.size() == kMostKept) found_.clear();
  found_epoch_ = links_->epoch;
  const auto [entry, is_new] = found_.try_emplace({from, to});
  if (is_new) {
    const bool is_on_fabric =
        fabric_of_[from] == fabric_of_[to] && Search(from, to, /*fabric_only=*/true, entry->second);
    if (!is_on_fabric) Search(from, to, /*fabric_only=*/false, entry->second);
  }
  route = entry->second;
  return !route.empty();
}

// From both ends, and always on the side with fewer links to try, so that a route through a switch
// of 100,000 ports never has to list them.
bool Router::Search(int from, int to, bool fabric_only, Route& route) {
  ++search_;
  for (const int side : {0, 1}) {
    const int start = side == 0 ? from : to;
    sides_[side].visits.resize(topology_.node_count());
    sides_[side].visits[start] = {.search = search_, .narrowest = kSaturated};
    sides_[side].frontier = {start};
    sides_[side].fan_out = std::ssize(ChannelsFrom(start));
  }
  const Lots lots = topology_.host_of(from) == topology_.host_of(to)
                        ? Lots{Mix(LabelWithinHost(from), LabelWithinHost(to)), true}
                        : Lots{Mix(from, to), false};
  int middle = -1;
  while (middle < 0) {
    if (sides_[0].frontier.empty() || sides_[1].frontier.empty()) return false;
    middle = Expand(sides_[0].fan_out <= sides_[1].fan_out ? 0 : 1, fabric_only, lots);
  }
  for (int node = middle; node != from; node = targets_[route.back() ^ 1]) {
    route.push_back(sides_[0].visits[node].channel);
  }
  std::reverse(route.begin(), route.end());
  for (int node = middle; node != to; node = targets_[route.back()]) {
    route.push_back(sides_[1].visits[node].channel);
  }
  return true;
}

uint64_t Router::LabelWithinHost(int node) const {
  if (node < topology_.device_count())
    return node - topology_.hosts()[topology_.host_of(node)].devices[0];
  const std::string_view name = topology_.spec().switches[node - topology_.device_count()];
  return Mix(0, name.substr(name.rfind('/') + 1));
}

int Router::Expand(int side, bool fabric_only, const Lots& lots) {
  Side& ours = sides_[side];
  const Side& theirs = sides_[1 - side];
  work_ += ours.fan_out;
  reached_.clear();
  for (const int node : ours.frontier) {
    const Visit here = ours.visits[node];
    uint64_t local_channel = lots.is_within_host ? Mix(lots.salt, LabelWithinHost(node)) : 0;
    for (const int leaving : ChannelsFrom(node)) {
      ++local_channel;
      // The far side walks against the traffic.
      const int channel = leaving ^ side;
      const Rate narrowest = std::min(here.narrowest, links_->channels[channel].capacity);
      if (narrowest == 0 || (fabric_only && kinds_[channel] != LinkKind::kFabric)) continue;
      const int network_links =
          here.network_links + (kinds_[channel] == LinkKind::kNetwork ? 1 : 0);
      const uint64_t lot = Mix(lots.salt, lots.is_within_host ? local_channel : channel);
      Visit& there = ours.visits[targets_[leaving]];
      if (there.search != search_) {
        reached_.push_back(targets_[leaving]);
      } else if (there.depth <= here.depth ||
                 std::tuple(network_links, narrowest, lot) <=
                     std::tuple(there.network_links, there.narrowest, there.lot)) {
        continue;
      }
      there = {search_, here.depth + 1, channel, narrowest, network_links, lot};
    }
  }
  ours.frontier.swap(reached_);
  ours.fan_out = 0;
  int middle = -1;
  std::tuple<int, Rate, uint64_t> best;
  for (const int node : ours.frontier) {
    ours.fan_out += std::ssize(ChannelsFrom(node));
    if (theirs.visits[node].search != search_) continue;
    const std::tuple merit(ours.visits[node].network_links + theirs.visits[node].network_links,
                           std::min(ours.visits[node].narrowest, theirs.visits[node].narrowest),
                           Mix(lots.salt, lots.is_within_host ? LabelWithinHost(node) : node));
    if (merit <= best) continue;
    best = merit;
    middle = node;
  }
  return middle;
}

}  // namespace podsim
