#include "podsim/sim/runtime/collectives/library_choice.h"

#include <limits>
#include <optional>
#include <utility>

#include "absl/status/status.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/engine/core/router.h"
#include "podsim/sim/runtime/collectives/all_to_all.h"
#include "podsim/sim/runtime/collectives/domains.h"
#include "podsim/sim/runtime/collectives/library_schedules.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// In a switch each member sends its data once, and its own share of the sums once more.
double InSwitchFactor(const Domain& domain, const std::vector<int>& members, Engine& engine) {
  constexpr int kFewestMembers = 3;
  const int size = domain.size();
  if (size < kFewestMembers) return 0;
  Router& router = engine.network().router();
  const int first_device = members[domain.rings[0][0]];
  Route route;
  for (int place = 1; place < size; ++place) {
    const int other_device = members[domain.rings[0][place]];
    if (router.fabric_of(first_device) != router.fabric_of(other_device)) return 0;
    if (!router.FindUsual(first_device, other_device, route)) return 0;
    const bool leads_to_switch =
        TargetOf(engine.topology(), route[0]) >= engine.topology().device_count();
    if (!leads_to_switch) return 0;
  }
  // Against the 2 * (size - 1) shares that a member of a ring sends.
  return (size + 1.0) / (2.0 * (size - 1));
}

// `consider` returns the time to beat in picoseconds, which saves building a ring that is too long.
template <typename Consider>
absl::Status ForEachSchedule(const CollectiveSpec& spec, const std::vector<int>& members,
                             Engine& engine, const Consider& consider) {
  const TopologySpec& machine = engine.topology().spec();
  if (machine.routing == Routing::kDimensionOrder || IsMadeOfSends(spec.op)) {
    PODSIM_ASSIGN_OR_RETURN(std::vector<Schedule> schedules,
                            MakePlainSchedules(spec, members, engine));
    for (Schedule& plain : schedules)
      consider(PipelinedSchedule(std::move(plain), spec.op, members, engine));
    return absl::OkStatus();
  }
  const CollectiveModel& model = *machine.collectives;
  const std::vector<Domain> domains = FindDomains(members, model.channels, engine);
  const bool sums = spec.op == CollectiveOp::kAllReduce;
  const double in_switch_factor = sums ? InSwitchFactor(domains[0], members, engine) : 0;
  if (std::optional<Schedule> schedule = sums ? MakeDoubleTrees(domains) : std::nullopt) {
    PODSIM_RETURN_IF_ERROR(CheckScheduleSize(*schedule, spec.op));
    PipelinedSchedule trees(*std::move(schedule), spec.op, members, engine);
    trees.demand().pattern = TrafficPattern::kTree;
    trees.demand().in_switch_factor = in_switch_factor;
    const Demand ring_latency{.hops = 2.0 * static_cast<double>(members.size() - 1)};
    const double best_picos = consider(std::move(trees));
    const double least_ring_picos = FastestEstimate(ring_latency, model, /*bytes=*/0).total_picos;
    if (best_picos < least_ring_picos) return absl::OkStatus();
  }
  if (sums && domains.size() == 1 && domains[0].lacks_ring)
    consider(PipelinedSchedule(MakeChain(domains[0]), spec.op, members, engine));
  Schedule schedule = MakeRings(spec.op, domains, model.channels);
  PODSIM_RETURN_IF_ERROR(CheckScheduleSize(schedule, spec.op));
  PipelinedSchedule rings(std::move(schedule), spec.op, members, engine);
  if (domains.size() == 1) rings.demand().in_switch_factor = in_switch_factor;
  consider(std::move(rings));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Schedule> ChooseLibrarySchedule(const CollectiveSpec& spec,
                                               const std::vector<int>& members, int64_t bytes,
                                               Engine& engine) {
  const CollectiveModel& model = *engine.topology().spec().collectives;
  std::optional<PipelinedSchedule> best;
  TimeEstimate best_estimate;
  const auto keep_fastest = [&](PipelinedSchedule schedule) {
    const TimeEstimate estimate = FastestEstimate(schedule.demand(), model, bytes);
    if (!best || estimate.total_picos < best_estimate.total_picos) {
      best.emplace(std::move(schedule));
      best_estimate = estimate;
    }
    return best_estimate.total_picos;
  };
  PODSIM_RETURN_IF_ERROR(ForEachSchedule(spec, members, engine, keep_fastest));
  PODSIM_CHECK(best.has_value());
  return std::move(*best).At(best_estimate, bytes);
}

absl::StatusOr<std::vector<Demand>> LibraryDemands(const CollectiveSpec& spec,
                                                   const std::vector<int>& members,
                                                   Engine& engine) {
  std::vector<Demand> demands;
  if (spec.op == CollectiveOp::kAllToAll) {
    PODSIM_ASSIGN_OR_RETURN(demands.emplace_back(), AllToAllDemand(members, engine));
    return demands;
  }
  const auto keep_all = [&](PipelinedSchedule schedule) {
    demands.push_back(schedule.demand());
    return std::numeric_limits<double>::infinity();
  };
  PODSIM_RETURN_IF_ERROR(ForEachSchedule(spec, members, engine, keep_all));
  return demands;
}

}  // namespace podsim
