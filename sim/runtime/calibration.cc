#include "podsim/sim/runtime/calibration.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/calibration/fitter.h"
#include "podsim/sim/runtime/collective.h"
#include "podsim/sim/runtime/collectives/collective_runner.h"
#include "podsim/sim/runtime/collectives/library_choice.h"
#include "podsim/sim/runtime/collectives/pipeline.h"
#include "podsim/sim/runtime/simulation/simulation.h"

namespace podsim {
namespace {

absl::StatusOr<Topology> WithModel(const Topology& topology, const CollectiveModel& model) {
  TopologySpec spec = topology.spec();
  spec.collectives = model;
  return Topology::Create(std::move(spec));
}

absl::Status Check(const TimingSeries& series) {
  const auto is_wrong = [](const TimingSeries::Row& row) {
    return row.bytes < 0 || row.time.count() <= 0;
  };
  const bool is_set_by_size =
      series.op != CollectiveOp::kBarrier && series.op != CollectiveOp::kCollectivePermute;
  const bool has_sound_rows = !series.rows.empty() && std::ranges::none_of(series.rows, is_wrong);
  if (is_set_by_size && has_sound_rows && series.group.size() > 1) return absl::OkStatus();
  return Refuse(Reason::kInvalidCollective,
                "a series needs a collective of two or more devices, and rows with times above 0");
}

}  // namespace

absl::StatusOr<std::vector<Duration>> SimulateTimings(const TimingSeries& series,
                                                      const std::optional<CollectiveModel>& model) {
  PODSIM_RETURN_IF_ERROR(Check(series));
  PODSIM_ASSIGN_OR_RETURN(const Topology topology,
                          model ? WithModel(series.topology, *model) : series.topology);
  Simulation simulation(topology, {});
  std::vector<Duration> times;
  for (const TimingSeries::Row& row : series.rows) {
    PODSIM_ASSIGN_OR_RETURN(
        const CollectiveResult result,
        RunCollectiveIn(simulation,
                        {.spec = {.op = series.op}, .groups = {series.group}, .bytes = row.bytes}));
    times.push_back(result.time);
  }
  return times;
}

// The library's schedules do not depend on the figures that are fitted. So what each asks of the
// links is worked out once for a series, and the fit then needs no simulation.
absl::StatusOr<CollectiveModel> FitCollectiveModel(const std::vector<TimingSeries>& series,
                                                   const CollectiveModel& start) {
  if (series.empty()) return Refuse(Reason::kInvalidCollective, "there are no timings to fit");
  std::vector<MeasuredDemands> measured;
  bool crosses_network = false;
  for (const TimingSeries& one : series) {
    PODSIM_RETURN_IF_ERROR(Check(one));
    PODSIM_ASSIGN_OR_RETURN(const Topology topology, WithModel(one.topology, start));
    Simulation simulation(topology, {});
    PODSIM_ASSIGN_OR_RETURN(const Group* group, simulation.rendezvous.GroupOf(one.group));
    PODSIM_ASSIGN_OR_RETURN(std::vector<Demand> demands,
                            LibraryDemands({.op = one.op}, group->members, simulation.engine));
    PODSIM_CHECK(!demands.empty());
    crosses_network |= demands[0].network_hops > 0;
    measured.push_back({&one, std::move(demands)});
  }
  CollectiveModel model = FitToClosedForm(measured, start);
  model.calibrated = crosses_network ? CalibrationReach::kNetwork : CalibrationReach::kFabric;
  return model;
}

}  // namespace podsim
