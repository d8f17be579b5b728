#include "podsim/sim/runtime/collectives/library_choice.h"

#include <limits>
#include <optional>
#include <utility>

#include "absl/status/status.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/engine/core/link_state.h"
#include "podsim/sim/engine/core/router.h"
#include "podsim/sim/runtime/collectives/domains.h"
#include "podsim/sim/runtime/collectives/library_schedules.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// In a switch each member sends its data once, and its own share of the sums once more.
double InSwitchFactor(const Domain& domain, const std::vector<int>& members, Engine& engine) {
  const int size = domain.size();
  if (size < 3) return 0;
  Router& router = engine.network().router();
  Route route;
  for (int place = 1; place < size; ++place) {
    const int first = members[domain.rings[0][0]];
    const int other = members[domain.rings[0][place]];
    if (router.fabric_of(first) != router.fabric_of(other) || !router.Find(first, other, route) ||
        TargetOf(engine.topology(), route[0]) < engine.topology().device_count()) {
      return 0;
    }
  }
  return (size + 1.0) / (2.0 * (size - 1));
}

// `consider` returns the time to beat in picoseconds, which saves building a ring that is too long.
template <typename Consider>
absl::Status ForEachSchedule(const CollectiveSpec& spec, const std::vector<int>& members,
                             int64_t bytes, Engine& engine, const Consider& consider) {
  const TopologySpec& machine = engine.topology().spec();
  if (machine.routing == Routing::kDimensionOrder || spec.op == CollectiveOp::kAllToAll ||
      spec.op == CollectiveOp::kCollectivePermute || spec.op == CollectiveOp::kGather ||
      spec.op == CollectiveOp::kScatter) {
    PODSIM_ASSIGN_OR_RETURN(Schedule plain, MakePlainSchedule(spec, members, bytes, engine));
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
    trees.demand().is_tree = true;
    trees.demand().in_switch_factor = in_switch_factor;
    const Demand ring_latency{.hops = 2.0 * static_cast<double>(members.size() - 1)};
    if (consider(std::move(trees)) < FastestPace(ring_latency, model, 0).total_picos)
      return absl::OkStatus();
  }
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
  std::optional<std::pair<PipelinedSchedule, Pace>> best;
  PODSIM_RETURN_IF_ERROR(
      ForEachSchedule(spec, members, bytes, engine, [&](PipelinedSchedule schedule) {
        const Pace pace =
            FastestPace(schedule.demand(), *engine.topology().spec().collectives, bytes);
        if (!best || pace.total_picos < best->second.total_picos)
          best.emplace(std::move(schedule), pace);
        return best->second.total_picos;
      }));
  return std::move(best->first).At(best->second, bytes);
}

absl::StatusOr<std::vector<Demand>> LibraryDemands(const CollectiveSpec& spec,
                                                   const std::vector<int>& members,
                                                   Engine& engine) {
  std::vector<Demand> demands;
  PODSIM_RETURN_IF_ERROR(
      ForEachSchedule(spec, members, int64_t{1} << 30, engine, [&](PipelinedSchedule schedule) {
        demands.push_back(schedule.demand());
        return std::numeric_limits<double>::infinity();
      }));
  return demands;
}

}  // namespace podsim
