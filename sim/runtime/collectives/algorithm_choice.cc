// Fits an algorithm to a group's place in the machine, and chooses one for `auto`.
#include <limits>
#include <set>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/runtime/collectives/all_to_all.h"
#include "podsim/sim/runtime/collectives/library_choice.h"
#include "podsim/sim/runtime/collectives/link_loads.h"
#include "podsim/sim/runtime/collectives/schedule.h"
#include "podsim/sim/runtime/collectives/twisted_grid.h"

namespace podsim {
namespace {

// A prime factor up to this is crossed in one round.
constexpr int kMostDirectPeers = 3;

// Numbers the distinct values in rising order.
Grid::Axis AxisOf(std::vector<int> values) {
  std::vector<int> distinct = values;
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (int& value : values) {
    value = static_cast<int>(std::lower_bound(distinct.begin(), distinct.end(), value) -
                             distinct.begin());
  }
  return {static_cast<int>(distinct.size()), std::move(values)};
}

// An axis for each prime factor, the nearest neighbours first.
void AddFactors(Grid::Axis axis, Grid& grid) {
  for (int factor = 2; axis.size > 1;) {
    if (axis.size % factor != 0) {
      ++factor;
      continue;
    }
    Grid::Axis& part = grid.axes.emplace_back(Grid::Axis{factor, {}, factor <= kMostDirectPeers});
    for (int& coordinate : axis.coords) {
      part.coords.push_back(coordinate % factor);
      coordinate /= factor;
    }
    axis.size /= factor;
  }
}

// Whether every place of the grid has one member.
bool IsFilled(const std::vector<Grid::Axis>& axes, size_t members) {
  int64_t places = 1;
  for (const Grid::Axis& axis : axes) places = SaturatingMultiply(places, axis.size);
  if (places != static_cast<int64_t>(members)) return false;
  std::vector<bool> is_taken(members);
  for (size_t member = 0; member < members; ++member) {
    int place = 0;
    for (const Grid::Axis& axis : axes) place = (place * axis.size) + axis.coords[member];
    if (is_taken[place]) return false;
    is_taken[place] = true;
  }
  return true;
}

Grid InOneLane(Grid grid) {
  grid.lanes = {{CountUp(std::ssize(grid.axes))}};
  return grid;
}

// What a schedule is chosen for: small sizes or large ones.
enum class Goal : uint8_t { kLatency, kBandwidth };

class Chooser {
 public:
  Chooser(const std::vector<int>& members, Goal goal, Engine& engine)
      : members_(members), count_(static_cast<int>(members.size())), goal_(goal), engine_(engine) {}

  Algorithm Choose(CollectiveOp op) {
    const bool on_torus = engine_.topology().spec().routing == Routing::kDimensionOrder;
    if (on_torus && TorusGrid()) return Algorithm::kTorus;
    if (const std::optional<Grid> hosts = HostGrid(); hosts && hosts->axes.size() > 1) {
      return Algorithm::kHierarchical;
    }
    if (AvoidsRingOf(count_)) {
      const bool has_root = op == CollectiveOp::kBroadcast || op == CollectiveOp::kReduce;
      return has_root ? Algorithm::kTree : Algorithm::kHalvingDoubling;
    }
    const bool is_wired_as_ring = count_ > 2 && RouteBetween(0, 1).size() == 1 &&
                                  RouteBetween(1, 0).size() == 1 &&
                                  RouteBetween(count_ - 1, 0).size() == 1;
    return is_wired_as_ring ? Algorithm::kBidirectionalRing : Algorithm::kRing;
  }

  std::optional<Grid> GridFor(Algorithm algorithm) {
    if (algorithm == Algorithm::kTorus) return TorusGrid();
    if (algorithm == Algorithm::kHierarchical) return HostGrid();
    Grid grid;
    Grid::Axis line{count_, CountUp(count_), algorithm == Algorithm::kDirect};
    if (algorithm == Algorithm::kHalvingDoubling) {
      AddFactors(line, grid);
    } else {
      grid.axes.push_back(line);
    }
    if (algorithm != Algorithm::kBidirectionalRing) return InOneLane(std::move(grid));
    grid.lanes = {{.axis_order = {0}, .direction = 1}, {.axis_order = {0}, .direction = -1}};
    return grid;
  }

 private:
  // `key` takes a device index.
  template <typename Key>
  Grid::Axis AxisBy(const Key& key) const {
    std::vector<int> values;
    for (const int device : members_) values.push_back(key(device));
    return AxisOf(std::move(values));
  }

  // Each torus axis leads a lane in each direction, so that all of a chip's links work at once.
  // The cores of a chip come first, and slices last.
  std::optional<Grid> TorusGrid() const {
    const Topology& topology = engine_.topology();
    const size_t dimensions = topology.device(members_[0]).coords.size();
    if (dimensions == 0) return std::nullopt;
    for (const int device : members_) {
      if (topology.device(device).coords.size() != dimensions) return std::nullopt;
    }
    Grid grid;
    // Returns the axis's number, unless the group has no extent along it.
    const auto add_axis = [&](const auto& key) -> std::optional<int> {
      Grid::Axis axis = AxisBy(key);
      if (axis.size == 1) return std::nullopt;
      grid.axes.push_back(std::move(axis));
      return static_cast<int>(grid.axes.size()) - 1;
    };
    add_axis([&](int device) { return topology.device(device).core_on_chip; });
    const int64_t torus_begin = std::ssize(grid.axes);
    std::vector<std::optional<int>> torus_axes(dimensions);
    for (size_t i = 0; i < dimensions; ++i)
      torus_axes[i] = add_axis([&](int device) { return topology.device(device).coords[i]; });
    const int64_t torus_end = std::ssize(grid.axes);
    add_axis([&](int device) { return topology.device(device).slice; });
    if (!IsFilled(grid.axes, members_.size())) return std::nullopt;
    if (torus_begin == torus_end) return InOneLane(std::move(grid));

    std::vector<int> order = CountUp(std::ssize(grid.axes));
    for (int64_t leader = torus_begin; leader < torus_end; ++leader) {
      grid.lanes.push_back({.axis_order = order, .direction = 1});
      grid.lanes.push_back({.axis_order = order, .direction = -1});
      const auto first = order.begin() + torus_begin;
      std::rotate(first, first + 1, order.begin() + torus_end);
    }
    if (topology.spec().twisted) FollowTwist(topology, members_, torus_axes, grid);
    return grid;
  }

  // An axis within hosts, and then a ring between them, or its factors for small sizes.
  std::optional<Grid> HostGrid() {
    const Grid::Axis hosts = AxisBy([&](int device) { return engine_.topology().host_of(device); });
    std::vector<int> members_on_host(hosts.size);
    std::vector<int> local_ranks;
    for (const int host : hosts.coords) {
      local_ranks.push_back(members_on_host[host]);
      ++members_on_host[host];
    }
    const Grid::Axis local = AxisOf(std::move(local_ranks));
    if (!IsFilled({local, hosts}, members_.size())) return std::nullopt;
    Grid grid;
    if (local.size > 1) grid.axes.push_back(local);
    if (hosts.size > 1) {
      if (local.size > 1 && AvoidsRingOf(hosts.size)) {
        AddFactors(hosts, grid);
      } else {
        grid.axes.push_back(hosts);
      }
    }
    return InOneLane(std::move(grid));
  }

  // Between two positions in the group. Empty if there is none.
  Route RouteBetween(int from, int to) {
    Route route;
    if (!engine_.network().router().FindUsual(members_[from], members_[to], route)) route.clear();
    return route;
  }

  bool AvoidsRingOf(int size) const {
    constexpr int kSmallestSlowRing = 4;
    return goal_ == Goal::kLatency && size >= kSmallestSlowRing;
  }

  const std::vector<int>& members_;
  int count_;
  Goal goal_;
  Engine& engine_;
};

absl::StatusOr<std::vector<std::pair<int, int>>> PositionsOf(const CollectiveSpec& spec,
                                                             const std::vector<int>& members,
                                                             const Topology& topology) {
  absl::flat_hash_map<int, int> position_by_id;
  for (const int device : members)
    position_by_id.emplace(topology.device(device).id.value_or(-1), position_by_id.size());
  std::set<int> source_ids;
  std::set<int> target_ids;
  std::vector<std::pair<int, int>> pairs;
  for (const auto& [source, target] : spec.pairs) {
    const bool is_inside = position_by_id.contains(source) && position_by_id.contains(target);
    const bool repeats = source_ids.contains(source) || target_ids.contains(target);
    if (!is_inside || repeats) {
      return Refuse(
          Reason::kInvalidCollective, "the pair [", source, ", ", target, "] ",
          is_inside ? "repeats a source or a target" : "names a device outside the group");
    }
    source_ids.insert(source);
    target_ids.insert(target);
    pairs.emplace_back(position_by_id[source], position_by_id[target]);
  }
  return pairs;
}

absl::Status AddStages(CollectiveOp op, Algorithm algorithm, Chooser& chooser, Schedule& schedule) {
  const bool is_ring = algorithm == Algorithm::kRing || algorithm == Algorithm::kBidirectionalRing;
  const bool relays = algorithm == Algorithm::kRing || algorithm == Algorithm::kDirect ||
                      algorithm == Algorithm::kTree;
  if (op == CollectiveOp::kReduce && relays) {
    PODSIM_RETURN_IF_ERROR(AddStages(CollectiveOp::kBroadcast, algorithm, chooser, schedule));
    ReverseStages(0, /*reduces=*/true, schedule);
  } else if (op == CollectiveOp::kAllToAll && is_ring) {
    AddShiftStages(algorithm == Algorithm::kBidirectionalRing, schedule);
  } else if (op == CollectiveOp::kBroadcast && algorithm == Algorithm::kRing) {
    AddChainStages(schedule);
  } else if (op == CollectiveOp::kBroadcast && algorithm == Algorithm::kDirect) {
    std::vector<std::pair<int, int>> pairs;
    for (int member = 1; member < schedule.members; ++member) pairs.emplace_back(0, member);
    AddPairsStage(std::move(pairs), schedule);
  } else if (algorithm == Algorithm::kTree) {
    AddTreeStages(op, schedule);
  } else if (std::optional<Grid> grid = chooser.GridFor(algorithm)) {
    AddGridStages(op, *std::move(grid), schedule);
  } else {
    return Refuse(Reason::kInvalidCollective, "the algorithm '", NameOf(algorithm),
                  "' needs a group ",
                  algorithm == Algorithm::kTorus ? "whose coords fill a grid"
                                                 : "with as many devices on each of its hosts");
  }
  return absl::OkStatus();
}

absl::StatusOr<Schedule> MakePlainSchedule(const CollectiveSpec& spec,
                                           const std::vector<int>& members, Goal goal,
                                           Engine& engine) {
  Schedule schedule{.algorithm = "direct", .members = static_cast<int>(members.size())};
  if (spec.schedule != nullptr) {
    PODSIM_RETURN_IF_ERROR(CheckSchedule(*spec.schedule, spec.op, schedule.members));
    schedule.algorithm = spec.schedule->name;
    AddCustomStages(spec.schedule, schedule);
  } else if (spec.op == CollectiveOp::kCollectivePermute) {
    PODSIM_ASSIGN_OR_RETURN(auto pairs, PositionsOf(spec, members, engine.topology()));
    AddPairsStage(std::move(pairs), schedule);
  } else if (spec.op == CollectiveOp::kGather || spec.op == CollectiveOp::kScatter) {
    if (spec.algorithm != Algorithm::kAuto && spec.algorithm != Algorithm::kDirect)
      return Refuse(Reason::kInvalidCollective, "the algorithm of a ", NameOf(spec.op),
                    " must be 'auto' or 'direct'");
    PODSIM_ASSIGN_OR_RETURN(const int root, RootPosition(spec, members, engine.topology()));
    if (members.size() > 1) AddRootStage(root, spec.op == CollectiveOp::kGather, schedule);
  } else if (members.size() > 1 && spec.op != CollectiveOp::kBarrier) {
    Chooser chooser(members, goal, engine);
    Algorithm algorithm =
        spec.algorithm == Algorithm::kAuto ? chooser.Choose(spec.op) : spec.algorithm;
    // An all-to-all has no root. Its form with logarithmic depth is the exchange of halves.
    if (spec.op == CollectiveOp::kAllToAll && algorithm == Algorithm::kTree) {
      algorithm = Algorithm::kHalvingDoubling;
    }
    schedule.algorithm = NameOf(algorithm);
    PODSIM_RETURN_IF_ERROR(AddStages(spec.op, algorithm, chooser, schedule));
  }
  PODSIM_RETURN_IF_ERROR(CheckScheduleSize(schedule, spec.op));
  return schedule;
}

// On bare links, as if its stages took turns. It stops counting once it passes `most_picos`.
double EstimatePicos(const Schedule& schedule, const std::vector<int>& members, int64_t bytes,
                     double most_picos, Engine& engine) {
  const double slot_bytes = static_cast<double>(bytes) / schedule.members / schedule.lanes;
  double picos = 0;
  for (size_t stage = 0; stage < schedule.stages.size() && picos <= most_picos; ++stage) {
    LinkLoads loads(engine);
    int rounds = 1;
    for (const TransferPattern& pattern : schedule.stages[stage]()) {
      rounds = std::max(rounds, pattern.rounds);
      for (const Edge& edge : pattern.edges) {
        const auto slots = static_cast<double>(pattern.rounds * edge.slots());
        loads.AddTransfer(members[edge.from], members[edge.to], slots * slot_bytes);
      }
    }
    picos += (rounds * static_cast<double>(loads.latency())) + loads.BusiestPicos();
  }
  return picos;
}

}  // namespace

absl::StatusOr<int> RootPosition(const CollectiveSpec& spec, const std::vector<int>& members,
                                 const Topology& topology) {
  if (!spec.root) return 0;
  for (int position = 0; position < std::ssize(members); ++position) {
    if (topology.device(members[position]).id == spec.root) return position;
  }
  return Refuse(Reason::kInvalidCollective, "the root ", *spec.root, " of a ", NameOf(spec.op),
                " is not in its group");
}

std::optional<Grid> GridOf(Algorithm algorithm, const std::vector<int>& members, Engine& engine) {
  return Chooser(members, Goal::kBandwidth, engine).GridFor(algorithm);
}

absl::StatusOr<std::vector<Schedule>> MakePlainSchedules(const CollectiveSpec& spec,
                                                         const std::vector<int>& members,
                                                         Engine& engine) {
  std::vector<Schedule> schedules;
  absl::StatusOr<Schedule> for_small = MakePlainSchedule(spec, members, Goal::kLatency, engine);
  absl::Status status = for_small.status();
  if (status.ok()) schedules.push_back(*std::move(for_small));
  const bool has_choice = spec.schedule == nullptr && (spec.algorithm == Algorithm::kAuto ||
                                                       spec.algorithm == Algorithm::kHierarchical);
  if (has_choice) {
    absl::StatusOr<Schedule> for_large = MakePlainSchedule(spec, members, Goal::kBandwidth, engine);
    const bool is_another =
        for_large.ok() && (schedules.empty() || for_large->algorithm != schedules[0].algorithm ||
                           for_large->stages.size() != schedules[0].stages.size());
    if (is_another) schedules.push_back(*std::move(for_large));
  }
  // A library can also pipeline a broadcast along one chain, which suits a short line of a mesh.
  const bool is_along_chain =
      spec.op == CollectiveOp::kBroadcast || spec.op == CollectiveOp::kReduce;
  if (is_along_chain && spec.algorithm == Algorithm::kAuto && spec.schedule == nullptr &&
      engine.topology().spec().collectives) {
    CollectiveSpec chain = spec;
    chain.algorithm = Algorithm::kRing;
    absl::StatusOr<Schedule> chained = MakePlainSchedule(chain, members, Goal::kBandwidth, engine);
    if (chained.ok()) schedules.push_back(*std::move(chained));
  }
  if (schedules.empty()) return status;
  return schedules;
}

absl::StatusOr<Schedule> MakeSchedule(const CollectiveSpec& spec, const std::vector<int>& members,
                                      int64_t bytes, Engine& engine) {
  const bool is_auto = spec.algorithm == Algorithm::kAuto && spec.schedule == nullptr &&
                       spec.op != CollectiveOp::kBarrier && members.size() > 1;
  if (is_auto && spec.op == CollectiveOp::kAllToAll) return MakeAllToAll(members, bytes, engine);
  if (is_auto && engine.topology().spec().collectives)
    return ChooseLibrarySchedule(spec, members, bytes, engine);
  PODSIM_ASSIGN_OR_RETURN(std::vector<Schedule> schedules,
                          MakePlainSchedules(spec, members, engine));
  if (schedules.size() == 1) return std::move(schedules[0]);
  // A ring needs only neighbours, so it is taken as soon as it is nearly as fast. The time jumps by
  // no more than this where the choice changes.
  constexpr double kMarginForRing = 1.06;
  constexpr double kNoLimit = std::numeric_limits<double>::max();
  const double to_beat =
      kMarginForRing * EstimatePicos(schedules[0], members, bytes, kNoLimit, engine);
  const bool is_large = EstimatePicos(schedules[1], members, bytes, to_beat, engine) <= to_beat;
  return std::move(schedules[is_large ? 1 : 0]);
}

absl::Status CheckScheduleSize(const Schedule& schedule, CollectiveOp op) {
  if (schedule.distinct <= limits::kTransfers && schedule.widest <= limits::kTransfersAtOnce)
    return absl::OkStatus();
  return Refuse(Reason::kLimitExceeded, "a ", schedule.algorithm, " ", NameOf(op), " of ",
                schedule.members, " devices passes the limit of ", limits::kTransfers,
                " different transfers, or of ", limits::kTransfersAtOnce,
                " at once\n  Choose another algorithm, or smaller groups.");
}

}  // namespace podsim
