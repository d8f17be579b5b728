#include "podsim/sim/runtime/collectives/link_loads.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/engine/core/bulk_flow.h"
#include "podsim/sim/engine/core/router.h"
#include "podsim/sim/topology/collective_model.h"

namespace podsim {

void LinkLoads::AddTransfer(int from, int to, double bytes) {
  Router& router = engine_.network().router();
  if (!router.FindUsual(from, to, route_)) {
    AddUnreachable(from, to);
    return;
  }
  const bool is_on_fabric = ShareAFabric(from, to);
  AddRoute(route_, bytes, is_on_fabric);
  // The network takes a load round a link that is down, but not round a device that is.
  const auto leads_to_dead = [&](int channel) {
    const int node = router.target_of(channel);
    return node < engine_.topology().device_count() && engine_.links().is_dead[node];
  };
  const bool passes_dead = engine_.links().has_outage && std::ranges::any_of(route_, leads_to_dead);
  if (passes_dead && router.Find(from, to, route_)) AddRoute(route_, bytes, is_on_fabric);
}

void LinkLoads::AddSplitTransfer(int from, int to, double bytes) {
  const bool has_tie = engine_.network().router().FindOtherWayRound(from, to, route_);
  if (has_tie) AddRoute(route_, bytes / 2, ShareAFabric(from, to));
  AddTransfer(from, to, has_tie ? bytes / 2 : bytes);
}

void LinkLoads::BeginRelay() {
  relay_latency_ = latency();
  longest_route_ = 0;
}

void LinkLoads::AddToChannel(int channel, double bytes, bool is_on_fabric) {
  Load& load = loads_[channel];
  if (is_on_fabric) {
    load.fabric_bytes += bytes;
  } else {
    load.network_bytes += bytes;
    leaves_fabric_ = true;
  }
}

void LinkLoads::AddUnreachable(int from, int to) {
  if (!unreachable_) unreachable_ = {from, to};
}

void LinkLoads::AddRoute(const Route& route, double bytes, bool is_on_fabric) {
  for (const int channel : route) AddToChannel(channel, bytes, is_on_fabric);
  AddRouteLatency(engine_.links().LatencyOf(route));
}

bool LinkLoads::ShareAFabric(int from, int to) const {
  const Router& router = engine_.network().router();
  return router.fabric_of(from) == router.fabric_of(to);
}

double LinkLoads::PicosOn(int channel, double bytes) const {
  const Rate rate = engine_.links().channels[channel].healthy_capacity;
  return bytes * kRatePicosPerByte / static_cast<double>(rate);
}

double LinkLoads::BusiestPicos() const {
  double picos = 0;
  for (const auto& [channel, load] : loads_)
    picos = std::max(picos, PicosOn(channel, load.fabric_bytes + load.network_bytes));
  return picos;
}

// A device serves its peers one after another, though their data then flows at once.
Demand LinkLoads::ToDemand(const ExchangeSize& size) const {
  // A device copies its own block beside its sends, which hide about half of that.
  constexpr double kExposedShareOfCopy = 0.5;
  const auto bytes = static_cast<double>(std::max<int64_t>(size.bytes, 1));
  Demand demand{.hops = static_cast<double>(size.peers),
                .network_hops = leaves_fabric_ ? 1.0 : 0.0,
                .link_picos = static_cast<double>(latency()),
                .local_share = kExposedShareOfCopy * static_cast<double>(size.kept_bytes) / bytes,
                .pattern = TrafficPattern::kAllToAll};
  for (const auto& [channel, load] : loads_) {
    demand.fabric_picos =
        std::max(demand.fabric_picos, PicosOn(channel, load.fabric_bytes) / bytes);
    demand.network_picos =
        std::max(demand.network_picos, PicosOn(channel, load.network_bytes) / bytes);
  }
  return demand;
}

Pipeline LinkLoads::ToPipeline(const ExchangeSize& size) const {
  const std::optional<CollectiveModel>& library = engine_.topology().spec().collectives;
  const TimeEstimate estimate =
      library ? FastestEstimate(ToDemand(size), *library, size.bytes) : TimeEstimate();
  BulkTraffic bulk{.latency = latency(), .unreachable = unreachable_};
  for (const auto& [channel, load] : loads_) {
    const double wire_bytes = (load.fabric_bytes / estimate.fabric_efficiency) +
                              (load.network_bytes / estimate.network_efficiency);
    bulk.loads.emplace_back(channel, SaturatingRound(wire_bytes));
  }
  std::sort(bulk.loads.begin(), bulk.loads.end());
  // The flows wait for the links' latency themselves.
  return {.fill = std::max<Picos>(0, SaturatingRound(estimate.fill_picos) - latency()),
          .protocol = estimate.protocol,
          .bulk = std::move(bulk)};
}

}  // namespace podsim
