#include "podsim/sim/runtime/calibration.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/disjoint_sets.h"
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
  const bool is_permute = series.op == CollectiveOp::kCollectivePermute;
  if (is_permute == series.pairs.empty())
    return Refuse(Reason::kInvalidCollective,
                  "a series of collective_permute needs pairs, and no other takes them");
  const bool is_set_by_size = series.op != CollectiveOp::kBarrier;
  const bool has_sound_rows = !series.rows.empty() && std::ranges::none_of(series.rows, is_wrong);
  if (is_set_by_size && has_sound_rows && series.group.size() > 1) return absl::OkStatus();
  return Refuse(Reason::kInvalidCollective,
                "a series needs a collective of two or more devices, and rows with times above 0");
}

CollectiveSpec SpecOf(const TimingSeries& series) {
  return {.op = series.op, .pairs = series.pairs};
}

DeviceGroups GroupsOf(const TimingSeries& series) {
  DeviceGroups groups = {series.group};
  groups.insert(groups.end(), series.other_groups.begin(), series.other_groups.end());
  return groups;
}

// Empty for what no measurement is like: groups that overlap, or name no device.
std::optional<MeasuredCollective> KindOf(const Topology& topology, const CollectiveSpec& spec,
                                         DeviceGroups groups) {
  const bool is_permute = spec.op == CollectiveOp::kCollectivePermute;
  if (is_permute) {
    groups.clear();
    for (const auto& [source, target] : spec.pairs) groups.push_back({source, target});
  } else if (groups.empty()) {
    groups = {topology.ids()};
  }
  DisjointSets fabrics(topology.node_count());
  for (const Link& link : topology.links()) {
    if (link.kind == LinkKind::kFabric) fabrics.Join(link.from, link.to);
  }
  MeasuredCollective kind{.op = std::string(NameOf(spec.op)), .concurrent = groups.size() > 1};
  std::vector<bool> is_taken(topology.device_count());
  for (const std::vector<int>& group : groups) {
    kind.devices = std::max(kind.devices, static_cast<int>(group.size()));
    for (const int id : group) {
      const std::optional<int> device = topology.IndexOfId(id);
      if (!device || (is_taken[*device] && !is_permute)) return std::nullopt;
      is_taken[*device] = true;
      kind.across_network |= fabrics.Find(*device) != fabrics.Find(*topology.IndexOfId(group[0]));
    }
  }
  return kind;
}

bool Covers(const MeasuredCollective& measured, const MeasuredCollective& kind) {
  return measured.op == kind.op && measured.devices >= kind.devices &&
         measured.across_network == kind.across_network &&
         (measured.concurrent || !kind.concurrent);
}

// Leaves out those that another covers.
std::vector<MeasuredCollective> KindsOf(const std::vector<TimingSeries>& series) {
  std::vector<MeasuredCollective> kinds;
  for (const TimingSeries& one : series) {
    const std::optional<MeasuredCollective> kind = KindOf(one.topology, SpecOf(one), GroupsOf(one));
    const auto covers_it = [&](const MeasuredCollective& other) { return Covers(other, *kind); };
    if (!kind || std::ranges::any_of(kinds, covers_it)) continue;
    std::erase_if(kinds, [&](const MeasuredCollective& other) { return Covers(*kind, other); });
    kinds.push_back(*kind);
  }
  return kinds;
}

// How many times as long the links take for all the groups as for the first alone.
absl::StatusOr<double> ContentionOf(const TimingSeries& series, Simulation& simulation) {
  if (series.other_groups.empty()) return 1;
  // Large enough for latencies not to count.
  constexpr int64_t kHugeSize = int64_t{1} << 44;
  CollectiveRequest request{.spec = SpecOf(series), .groups = {series.group}, .bytes = kHugeSize};
  PODSIM_ASSIGN_OR_RETURN(const CollectiveResult alone, RunCollectiveIn(simulation, request));
  request.groups = GroupsOf(series);
  PODSIM_ASSIGN_OR_RETURN(const CollectiveResult together, RunCollectiveIn(simulation, request));
  return static_cast<double>(together.time.count()) / static_cast<double>(alone.time.count());
}

}  // namespace

bool IsCalibrated(const Topology& topology, const CollectiveSpec& spec,
                  const DeviceGroups& groups) {
  const std::optional<CollectiveModel>& model = topology.spec().collectives;
  const bool is_auto = spec.algorithm == Algorithm::kAuto && spec.schedule == nullptr;
  if (!model || model->calibrated == CalibrationReach::kNone || !is_auto || spec.is_uneven())
    return false;
  const std::optional<MeasuredCollective> kind = KindOf(topology, spec, groups);
  if (!kind) return false;
  // A model that does not list its measurements vouches only for the plainest cases.
  if (model->measured.empty())
    return topology.IsCalibrated() && spec.is_calibrated_kind() && !kind->concurrent;
  return std::ranges::any_of(
      model->measured, [&](const MeasuredCollective& measured) { return Covers(measured, *kind); });
}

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
                        {.spec = SpecOf(series), .groups = GroupsOf(series), .bytes = row.bytes}));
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
  for (const TimingSeries& one : series) {
    PODSIM_RETURN_IF_ERROR(Check(one));
    PODSIM_ASSIGN_OR_RETURN(const Topology topology, WithModel(one.topology, start));
    Simulation simulation(topology, {});
    PODSIM_ASSIGN_OR_RETURN(const Group* group, simulation.rendezvous.GroupOf(one.group));
    PODSIM_ASSIGN_OR_RETURN(std::vector<Demand> demands,
                            LibraryDemands(SpecOf(one), group->members, simulation.engine));
    PODSIM_CHECK(!demands.empty());
    PODSIM_ASSIGN_OR_RETURN(const double contention, ContentionOf(one, simulation));
    for (Demand& demand : demands) {
      demand.fabric_picos *= contention;
      demand.network_picos *= contention;
    }
    measured.push_back({&one, std::move(demands)});
  }
  CollectiveModel model = FitToClosedForm(measured, start);
  model.measured = KindsOf(series);
  const bool crosses_network =
      std::ranges::any_of(model.measured, &MeasuredCollective::across_network);
  model.calibrated = crosses_network ? CalibrationReach::kNetwork : CalibrationReach::kFabric;
  return model;
}

}  // namespace podsim
