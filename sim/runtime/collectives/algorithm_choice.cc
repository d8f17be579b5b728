// Fits an algorithm to a group's place in the machine, and chooses one for `auto`.
#include <set>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/runtime/collectives/library_choice.h"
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

class Chooser {
 public:
  Chooser(const std::vector<int>& members, int64_t bytes, Engine& engine)
      : members_(members),
        count_(static_cast<int>(members.size())),
        bytes_(bytes),
        engine_(engine) {}

  Algorithm Choose(CollectiveOp op) {
    const bool on_torus = engine_.topology().spec().routing == Routing::kDimensionOrder;
    if (op == CollectiveOp::kAllToAll) {
      constexpr int kMostAtOnce = 512;
      constexpr int kMostAtOnceOnTorus = 64;
      // Crossing one axis at a time would never take the twist's short cuts.
      if (engine_.topology().spec().twisted) return Algorithm::kDirect;
      if (on_torus && count_ > kMostAtOnceOnTorus)
        return TorusGrid() ? Algorithm::kTorus : Algorithm::kHalvingDoubling;
      return count_ <= kMostAtOnce ? Algorithm::kDirect : Algorithm::kHalvingDoubling;
    }
    if (on_torus && TorusGrid()) return Algorithm::kTorus;
    if (const std::optional<Grid> hosts = HostGrid(); hosts && hosts->axes.size() > 1) {
      return Algorithm::kHierarchical;
    }
    if (IsLatencyBound(count_, 0, 1)) {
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
    algorithm == Algorithm::kHalvingDoubling ? AddFactors(line, grid) : grid.axes.push_back(line);
    if (algorithm != Algorithm::kBidirectionalRing) return InOneLane(std::move(grid));
    grid.lanes = {{{0}, 1}, {{0}, -1}};
    return grid;
  }

 private:
  template <typename Key>
  Grid::Axis AxisBy(const Key& key) const {
    std::vector<int> values;
    for (const int member : members_)
      values.push_back(key(engine_.topology().device(member), member));
    return AxisOf(std::move(values));
  }

  // Each torus axis leads a lane in each direction, so that all of a chip's links work at once.
  // The cores of a chip come first, and slices last.
  std::optional<Grid> TorusGrid() const {
    const size_t rank = engine_.topology().device(members_[0]).coords.size();
    for (const int member : members_) {
      if (rank == 0 || engine_.topology().device(member).coords.size() != rank) return std::nullopt;
    }
    Grid grid;
    const auto add = [&](const auto& key) {
      grid.axes.push_back(AxisBy(key));
      if (grid.axes.back().size == 1) grid.axes.pop_back();
      return std::ssize(grid.axes);
    };
    const int64_t first = add([](const DeviceSpec& device, int) { return device.core_on_chip; });
    std::vector<std::optional<int>> torus_axes(rank);
    for (size_t i = 0; i < rank; ++i) {
      const int next = static_cast<int>(grid.axes.size());
      if (add([&](const DeviceSpec& device, int) { return device.coords[i]; }) > next)
        torus_axes[i] = next;
    }
    const int64_t end = std::ssize(grid.axes);
    std::vector<int> order =
        CountUp(add([](const DeviceSpec& device, int) { return device.slice; }));
    if (!IsFilled(grid.axes, members_.size())) return std::nullopt;
    if (first == end) return InOneLane(std::move(grid));
    for (int64_t turn = first; turn < end; ++turn) {
      grid.lanes.insert(grid.lanes.end(), {{order, 1}, {order, -1}});
      std::rotate(order.begin() + first, order.begin() + first + 1, order.begin() + end);
    }
    if (engine_.topology().spec().twisted)
      FollowTwist(engine_.topology(), members_, torus_axes, grid);
    return grid;
  }

  std::optional<Grid> HostGrid() {
    const Grid::Axis hosts =
        AxisBy([&](const DeviceSpec&, int member) { return engine_.topology().host_of(member); });
    std::vector<int> seen(hosts.size);
    std::vector<int> ranks;
    for (const int host : hosts.coords) ranks.push_back(seen[host]++);
    const Grid::Axis local = AxisOf(std::move(ranks));
    if (!IsFilled({local, hosts}, members_.size())) return std::nullopt;
    Grid grid;
    if (local.size > 1) grid.axes.push_back(local);
    const auto abroad = std::find_if(hosts.coords.begin(), hosts.coords.end(),
                                     [&](int host) { return host != hosts.coords[0]; });
    if (local.size > 1 && hosts.size > 1 &&
        IsLatencyBound(hosts.size, 0, static_cast<int>(abroad - hosts.coords.begin()))) {
      AddFactors(hosts, grid);
    } else if (hosts.size > 1) {
      grid.axes.push_back(hosts);
    }
    return InOneLane(std::move(grid));
  }

  Route RouteBetween(int from, int to) {
    Route route;
    if (!engine_.network().router().Find(members_[from], members_[to], route)) route.clear();
    return route;
  }

  // Whether a ring of such hops would spend longer in latency than in moving the data.
  bool IsLatencyBound(int ring, int from, int to) {
    double latency = 0;
    Rate narrowest = kSaturated;
    for (const int channel : RouteBetween(from, to)) {
      latency += static_cast<double>(engine_.links().channels[channel].latency);
      narrowest = std::min(narrowest, engine_.links().channels[channel].capacity);
    }
    return ring > 3 &&
           ring * latency > static_cast<double>(bytes_) * 1e15 / static_cast<double>(narrowest);
  }

  const std::vector<int>& members_;
  int count_;
  int64_t bytes_;
  Engine& engine_;
};

absl::StatusOr<std::vector<std::pair<int, int>>> PositionsOf(const CollectiveSpec& spec,
                                                             const std::vector<int>& members,
                                                             const Topology& topology) {
  absl::flat_hash_map<int, int> positions;
  for (const int member : members)
    positions.emplace(topology.device(member).id.value_or(-1), positions.size());
  std::set<int> sources;
  std::set<int> targets;
  std::vector<std::pair<int, int>> pairs;
  for (const auto& [source, target] : spec.pairs) {
    const bool is_inside = positions.contains(source) && positions.contains(target);
    if (!is_inside || !sources.insert(source).second || !targets.insert(target).second) {
      return Refuse(
          Reason::kInvalidCollective, "the pair [", source, ", ", target, "] ",
          is_inside ? "repeats a source or a target" : "names a device outside the group");
    }
    pairs.emplace_back(positions[source], positions[target]);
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

absl::StatusOr<Schedule> MakePlainSchedule(const CollectiveSpec& spec,
                                           const std::vector<int>& members, int64_t bytes,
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
    Chooser chooser(members, bytes, engine);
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

absl::StatusOr<Schedule> MakeSchedule(const CollectiveSpec& spec, const std::vector<int>& members,
                                      int64_t bytes, Engine& engine) {
  const bool uses_library = engine.topology().spec().collectives &&
                            spec.algorithm == Algorithm::kAuto && spec.schedule == nullptr &&
                            spec.op != CollectiveOp::kBarrier && members.size() > 1;
  return (uses_library ? ChooseLibrarySchedule : MakePlainSchedule)(spec, members, bytes, engine);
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
