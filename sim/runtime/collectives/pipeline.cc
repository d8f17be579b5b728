#include "podsim/sim/runtime/collectives/pipeline.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/core/router.h"
#include "podsim/sim/runtime/collectives/schedule_values.h"

namespace podsim {
namespace {

Pace PaceUnder(const Protocol& protocol, bool is_in_switch, const Demand& demand,
               const CollectiveModel& model, double bytes) {
  const auto picos = [](Duration time) { return static_cast<double>(time.count()); };
  const double pattern = demand.is_all_to_all ? model.all_to_all_efficiency : 1;
  const double best =
      std::max({model.ll.efficiency, model.ll128.efficiency, model.simple.efficiency});
  Pace pace;
  pace.fabric_efficiency =
      is_in_switch ? protocol.efficiency / demand.in_switch_factor
                   : protocol.efficiency * pattern * (demand.is_tree ? model.tree_efficiency : 1);
  pace.network_efficiency =
      model.network_efficiency * pattern * (is_in_switch ? 1 : protocol.efficiency / best);
  const double local =
      is_in_switch ? 0
                   : demand.local_share * bytes * 1e12 / (model.channels * model.channel_bandwidth);
  pace.fill_picos = picos(model.launch_overhead) + picos(protocol.setup) +
                    (demand.hops * picos(protocol.hop_latency)) +
                    (demand.network_hops * picos(protocol.network_hop_latency)) +
                    demand.link_picos + local;
  pace.total_picos =
      pace.fill_picos + (bytes * std::max(demand.fabric_picos / pace.fabric_efficiency,
                                          demand.network_picos / pace.network_efficiency));
  return pace;
}

}  // namespace

Demand DemandOfTransfer(int from, int to, Engine& engine) {
  Router& router = engine.network().router();
  const bool is_on_fabric = router.fabric_of(from) == router.fabric_of(to);
  Demand demand{.hops = 1, .network_hops = is_on_fabric ? 0.0 : 1.0};
  double& busiest = is_on_fabric ? demand.fabric_picos : demand.network_picos;
  Route route;
  if (!router.Find(from, to, route)) return demand;
  for (const int channel : route) {
    demand.link_picos += static_cast<double>(engine.links().channels[channel].latency);
    busiest =
        std::max(busiest, 1e15 / static_cast<double>(engine.links().channels[channel].capacity));
  }
  return demand;
}

Pace FastestPace(const Demand& demand, const CollectiveModel& model, int64_t bytes) {
  std::optional<Pace> fastest;
  const auto consider = [&](std::string_view name, const Protocol& protocol,
                            bool is_in_switch = false) {
    const Pace pace = PaceUnder(protocol, is_in_switch, demand, model, static_cast<double>(bytes));
    if (!fastest || pace.total_picos < fastest->total_picos) fastest.emplace(pace).protocol = name;
  };
  consider("ll", model.ll);
  consider("ll128", model.ll128);
  consider("simple", model.simple);
  if (model.in_switch && demand.in_switch_factor > 0) consider("in_switch", *model.in_switch, true);
  return *fastest;
}

PipelinedSchedule::PipelinedSchedule(Schedule schedule, CollectiveOp op,
                                     const std::vector<int>& members, Engine& engine)
    : schedule_(std::move(schedule)) {
  Router& router = engine.network().router();
  absl::flat_hash_map<std::pair<int, int>, size_t> known;
  const auto pair_of = [&](const Edge& edge, const Flips::key_type& place, int rounds) -> Pair& {
    // The edges of a tree keep a flow each, so that a link is shared in proportion to their loads.
    if (rounds > 1 || router.fabric_of(members[edge.from]) == router.fabric_of(members[edge.to])) {
      const auto [entry, is_new] = known.try_emplace({edge.from, edge.to}, pairs_.size());
      if (!is_new) return pairs_[entry->second];
    }
    Pair& pair = pairs_.emplace_back(Pair{.flow = {edge.from, edge.to, 0, place}});
    if (!router.Find(members[edge.from], members[edge.to], pair.route)) pair.route.clear();
    for (const int channel : pair.route)
      pair.latency = Later(pair.latency, engine.links().channels[channel].latency);
    pair.is_on_fabric = router.fabric_of(members[edge.from]) == router.fabric_of(members[edge.to]);
    return pair;
  };
  const double slots = static_cast<double>(schedule_.members) * schedule_.lanes;
  for (int stage = 0; stage < std::ssize(schedule_.stages); ++stage) {
    // Data goes all the way round a ring, so a round costs the mean of its hops.
    std::array<double, 3> longest = {};
    int position = 0;
    for (const Strand& strand : schedule_.stages[stage]()) {
      const double rounds = strand.rounds;
      const auto edges = static_cast<double>(strand.edges.size());
      std::array<double, 3> path = {rounds, 0, 0};
      for (int i = 0; i < std::ssize(strand.edges); ++i) {
        Pair& pair = pair_of(strand.edges[i], {stage, position, 0, i}, strand.rounds);
        if (schedule_.edge_bytes.empty()) {
          pair.share += rounds * static_cast<double>(strand.edges[i].slots()) / slots;
        } else {
          pair.share += static_cast<double>(schedule_.edge_bytes[i]) /
                        static_cast<double>(schedule_.edge_bytes_of);
        }
        path[1] += pair.is_on_fabric ? 0 : rounds / edges;
        path[2] += rounds * static_cast<double>(pair.latency) / edges;
      }
      longest = std::max(longest, path);
      ++position;
    }
    demand_.hops += longest[0];
    demand_.network_hops += longest[1];
    demand_.link_picos += longest[2];
  }
  demand_.is_all_to_all = op == CollectiveOp::kAllToAll;
  // Peers are served one after another, though their data then flows at once.
  if (demand_.is_all_to_all && schedule_.stages.size() == 1) demand_.hops = schedule_.members - 1;
  if (op <= CollectiveOp::kAllToAll) demand_.local_share = 1.0 / schedule_.members;
  MeasureLoads(engine.links());
}

void PipelinedSchedule::MeasureLoads(const LinkState& links) {
  absl::flat_hash_map<std::pair<int, bool>, double> loads;
  for (const Pair& pair : pairs_) {
    double& busiest = pair.is_on_fabric ? demand_.fabric_picos : demand_.network_picos;
    for (const int channel : pair.route) {
      const double share = loads[{channel, pair.is_on_fabric}] += pair.share;
      busiest =
          std::max(busiest, share * 1e15 / static_cast<double>(links.channels[channel].capacity));
    }
  }
}

Schedule PipelinedSchedule::At(const Pace& pace, int64_t bytes) && {
  Pipeline pipeline;
  Picos longest_route = 0;
  for (Pair& pair : pairs_) {
    const double efficiency = pair.is_on_fabric ? pace.fabric_efficiency : pace.network_efficiency;
    pair.flow.bytes = SaturatingRound(pair.share * static_cast<double>(bytes) / efficiency);
    pipeline.flows.push_back(pair.flow);
    longest_route = std::max(longest_route, pair.latency);
  }
  // The flows wait for their own links once more.
  pipeline.fill = std::max<Picos>(0, SaturatingRound(pace.fill_picos) - longest_route);
  schedule_.algorithm = Cat(schedule_.algorithm, "/", pace.protocol);
  schedule_.pipeline = std::move(pipeline);
  return std::move(schedule_);
}

}  // namespace podsim
