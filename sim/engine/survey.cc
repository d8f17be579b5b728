#include "podsim/sim/engine/survey.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/engine/core/router.h"

namespace podsim {
namespace {

// Dinic's maximum flow from one set of devices to another. Each phase gives the nodes their depth
// from the sources over channels with spare capacity, and then fills paths that go one deeper at
// every step, until none is left. Capacities are in bytes a second.
class MaxFlow {
 public:
  MaxFlow(const Topology& topology, const Router& router, const LinkState& links, bool fabric_only)
      : topology_(topology), router_(router), is_sink_(topology.node_count()) {
    for (size_t channel = 0; channel < links.channels.size(); ++channel) {
      const bool counts = !fabric_only || topology.links()[channel / 2].kind == LinkKind::kFabric;
      spare_.push_back(counts ? links.channels[channel].capacity / kRatePerBytePerSecond : 0);
    }
  }

  double Between(absl::Span<const int> sources, absl::Span<const int> sinks) && {
    for (const int sink : sinks) is_sink_[sink] = true;
    double total = 0;
    while (Layer(sources)) {
      tried_.assign(topology_.node_count(), 0);
      for (const int source : sources) {
        for (int64_t pushed = Augment(source); pushed != 0; pushed = Augment(source))
          total += static_cast<double>(pushed);
      }
    }
    return total;
  }

 private:
  bool Layer(absl::Span<const int> sources) {
    depths_.assign(topology_.node_count(), -1);
    std::vector<int> queue(sources.begin(), sources.end());
    for (const int source : sources) depths_[source] = 0;
    bool reaches_sink = false;
    for (size_t next = 0; next < queue.size(); ++next) {
      const int node = queue[next];
      reaches_sink |= is_sink_[node];
      if (is_sink_[node]) continue;
      for (const int channel : router_.ChannelsFrom(node)) {
        const int target = TargetOf(topology_, channel);
        if (spare_[channel] == 0 || depths_[target] >= 0) continue;
        depths_[target] = depths_[node] + 1;
        queue.push_back(target);
      }
    }
    return reaches_sink;
  }

  // Fills one path to a sink, and returns by how much.
  int64_t Augment(int source) {
    std::vector<int> path;
    for (int node = source; !is_sink_[node];) {
      const absl::Span<const int> leaving = router_.ChannelsFrom(node);
      if (tried_[node] == leaving.size()) {
        // A dead end: step back, and do not come this way again.
        if (path.empty()) return 0;
        node = SourceOf(topology_, path.back());
        path.pop_back();
        ++tried_[node];
        continue;
      }
      const int channel = leaving[tried_[node]];
      const int target = TargetOf(topology_, channel);
      const bool leads_deeper = spare_[channel] > 0 && depths_[target] == depths_[node] + 1;
      if (leads_deeper) {
        path.push_back(channel);
        node = target;
      } else {
        ++tried_[node];
      }
    }
    int64_t narrowest = kSaturated;
    for (const int channel : path) narrowest = std::min(narrowest, spare_[channel]);
    for (const int channel : path) {
      spare_[channel] -= narrowest;
      spare_[ReverseOf(channel)] += narrowest;
    }
    return narrowest;
  }

  const Topology& topology_;
  const Router& router_;
  std::vector<bool> is_sink_;
  std::vector<int64_t> spare_;
  std::vector<int> depths_;
  // By node: how many of its channels are used up in this phase.
  std::vector<size_t> tried_;
};

// The least flow between two halves of the devices, cut by id and along each axis of the coords.
double Bisection(const Topology& topology, const Router& router, const LinkState& links) {
  std::vector<int> devices = topology.numbered();
  const bool is_one_fabric = std::all_of(devices.begin(), devices.end(), [&](int device) {
    return router.fabric_of(device) == router.fabric_of(devices[0]);
  });
  const auto across = [&] {
    const absl::Span<const int> all = devices;
    return MaxFlow(topology, router, links, is_one_fabric)
        .Between(all.first(all.size() / 2), all.subspan(all.size() / 2));
  };
  double least = across();
  for (size_t axis = 0; axis < topology.device(devices[0]).coords.size(); ++axis) {
    const auto place = [&](int device) {
      const std::vector<int>& coords = topology.device(device).coords;
      return std::pair(axis < coords.size() ? coords[axis] : 0, device);
    };
    std::sort(devices.begin(), devices.end(), [&](int a, int b) { return place(a) < place(b); });
    least = std::min(least, across());
  }
  return least;
}

}  // namespace

Survey SurveyNetwork(const Topology& topology) {
  const std::vector<int>& devices = topology.numbered();
  if (devices.size() < 2) return {.diameter = 0};
  LinkState links;
  links.Heal(topology);
  Router router(topology, links);
  constexpr size_t kMostTriedInFull = 256;
  constexpr size_t kMostTargets = 16384;
  Survey survey{Bisection(topology, router, links), 0, devices.size() <= kMostTriedInFull};
  // Where a search has to find each route, they cost time that grows with the machine.
  constexpr size_t kMostSearchedTargets = 1024;
  const bool routes_by_rule = topology.spec().routing == Routing::kDimensionOrder;
  const size_t stride =
      1 + (devices.size() / (routes_by_rule ? kMostTargets : kMostSearchedTargets));
  // A large machine gets a lower bound: each sweep starts at the furthest device that the last
  // found.
  constexpr size_t kEstimatingSweeps = 3;
  const size_t sweeps = survey.is_diameter_exact ? devices.size() : kEstimatingSweeps;
  Route route;
  int furthest = devices[0];
  for (size_t sweep = 0; sweep < sweeps; ++sweep) {
    const int from = survey.is_diameter_exact ? devices[sweep] : furthest;
    for (size_t i = 0; i < devices.size(); i += stride) {
      const int to = devices[devices.size() - 1 - i];
      if (!router.Find(from, to, route)) return {survey.bisection_bandwidth};
      if (std::ssize(route) < *survey.diameter) continue;
      survey.diameter = route.size();
      furthest = to;
    }
  }
  return survey;
}

struct RouteFinder::State {
  Topology topology;
  LinkState links;
  std::optional<Router> router;
};

RouteFinder::RouteFinder(Topology topology)
    : state_(std::make_unique<State>(State{std::move(topology)})) {
  state_->links.Heal(state_->topology);
  state_->router.emplace(state_->topology, state_->links);
}

RouteFinder::RouteFinder(RouteFinder&&) noexcept = default;
RouteFinder& RouteFinder::operator=(RouteFinder&&) noexcept = default;
RouteFinder::~RouteFinder() = default;

std::optional<std::vector<Link>> RouteFinder::Find(int from, int to) {
  Route route;
  if (!state_->router->Find(from, to, route)) return std::nullopt;
  std::vector<Link> hops;
  for (const int channel : route) {
    Link& hop = hops.emplace_back(state_->topology.links()[channel / 2]);
    if (channel % 2 == 1) std::swap(hop.from, hop.to);
  }
  return hops;
}

}  // namespace podsim
