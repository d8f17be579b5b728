// Rings, halving-doubling, direct, torus and hierarchical collectives are one algorithm on
// different grids: scatter along each axis in turn, and gather back along them in reverse.
//
// | Algorithm        | Grid                                                     |
// | ring             | one axis, crossed as a ring                              |
// | direct           | one axis, crossed at once                                |
// | halving-doubling | an axis for each prime factor of the group's size        |
// | hierarchical     | an axis within hosts, and one or more between them       |
// | torus            | the torus's axes, and lanes that begin on different ones |
//
// A stage crosses one axis in each lane, and its level says how many were crossed before.
#include <map>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/collectives/schedule.h"

namespace podsim {
namespace {

enum class Exchange : uint8_t { kReduceScatter, kGather, kAllToAll, kScatterFromRoot };

// A lane's slots count through the grid with its first axis slowest, so that what a member still
// holds after each axis is one run of slots.
class GridStages {
 public:
  GridStages(Grid grid, int members) : grid_(std::move(grid)), members_(members) {
    for (const Grid::Lane& lane : grid_.lanes) {
      std::vector<int>& slots = slots_.emplace_back(members);
      std::vector<int>& owners = owners_.emplace_back(members);
      for (int member = 0; member < members; ++member) {
        for (const int axis : lane.axis_order) {
          slots[member] = (slots[member] * grid_.axes[axis].size) + grid_.axes[axis].coords[member];
        }
        owners[slots[member]] = member;
      }
    }
  }

  const std::vector<std::vector<int>>& slots() const { return slots_; }
  int depth() const { return static_cast<int>(grid_.lanes[0].axis_order.size()); }

  struct StageSize {
    int64_t edges = 0;
    // Of its longest pattern.
    int rounds = 1;
  };

  StageSize Measure(Exchange exchange, int level) const {
    StageSize size;
    for (const Grid::Lane& lane : grid_.lanes) {
      const Grid::Axis& axis = grid_.axes[lane.axis_order[level]];
      const bool is_ring = IsRing(exchange, axis);
      const bool fans_out = !is_ring && exchange != Exchange::kScatterFromRoot;
      size.edges += int64_t{members_} * (fans_out ? axis.size - 1 : 1);
      if (is_ring) size.rounds = std::max(size.rounds, axis.size - 1);
    }
    return size;
  }

  // Lanes that cross the same axis share a pattern.
  Stage Make(Exchange exchange, int level) const {
    std::map<int, TransferPattern> by_axis;
    for (int lane = 0; lane < std::ssize(grid_.lanes); ++lane) {
      AddLane(exchange, level, lane, by_axis[grid_.lanes[lane].axis_order[level]]);
    }
    Stage stage;
    for (auto& [axis, pattern] : by_axis) stage.push_back(std::move(pattern));
    return stage;
  }

 private:
  static bool IsRing(Exchange exchange, const Grid::Axis& axis) {
    switch (exchange) {
      case Exchange::kReduceScatter:
      case Exchange::kGather:
        return !axis.is_direct;
      case Exchange::kAllToAll:
      case Exchange::kScatterFromRoot:
        break;
    }
    return false;
  }

  // The members on one line along the axis work on the same span of slots. It has a chunk for each
  // of them, in the order of their coordinates.
  void AddLane(Exchange exchange, int level, int lane, TransferPattern& pattern) const {
    const auto& [order, direction] = grid_.lanes[lane];
    const Grid::Axis& axis = grid_.axes[order[level]];
    const int size = axis.size;
    int chunk_slots = 1;
    for (int later = level + 1; later < depth(); ++later)
      chunk_slots *= grid_.axes[order[later]].size;
    const int span_slots = size * chunk_slots;
    const bool is_ring = IsRing(exchange, axis);
    const int peers = is_ring ? 1 : size - 1;
    pattern.rounds = is_ring ? size - 1 : 1;
    for (int member = 0; member < members_; ++member) {
      const int slot = slots_[lane][member];
      if (exchange == Exchange::kScatterFromRoot) {
        // The data has so far reached those that differ from the root only along earlier axes.
        const bool has_data = slot % span_slots == slots_[lane][0] % span_slots;
        if (!has_data) continue;
      }
      const int own = axis.coords[member];
      Edge edge{.from = member,
                .lane = lane,
                .first_slot = slot - (slot % span_slots),
                .chunks = size,
                .chunk_step = is_ring ? size - direction : 0,
                .chunk_slots = chunk_slots,
                .reduces = exchange == Exchange::kReduceScatter};
      if (exchange == Exchange::kAllToAll) {
        // Nothing is summed away, so a member still holds every span.
        edge.first_slot = 0;
        edge.spans = members_ / span_slots;
        edge.target_chunk = own;
      }
      for (int step = 1; step <= peers; ++step) {
        const int peer = (own + size + (step * direction)) % size;
        edge.to = owners_[lane][slot + ((peer - own) * chunk_slots)];
        if (exchange == Exchange::kGather) {
          edge.chunk = own;
        } else if (is_ring) {
          // The chunk that starts furthest from its owner goes first.
          edge.chunk = (own + edge.chunk_step) % size;
        } else {
          edge.chunk = peer;
        }
        pattern.edges.push_back(edge);
      }
    }
  }

  Grid grid_;
  int members_;
  // By lane and member.
  std::vector<std::vector<int>> slots_;
  // By lane and slot: the member.
  std::vector<std::vector<int>> owners_;
};

}  // namespace

void AddGridStages(CollectiveOp op, Grid grid, Schedule& schedule) {
  // Its exchanges are direct, and so already go both ways.
  if (op == CollectiveOp::kAllToAll)
    std::erase_if(grid.lanes, [](const Grid::Lane& lane) { return lane.direction < 0; });
  schedule.lanes = static_cast<int>(grid.lanes.size());
  const auto stages = std::make_shared<const GridStages>(std::move(grid), schedule.members);
  schedule.slots = stages->slots();
  const auto add = [&](Exchange exchange, int level) {
    const GridStages::StageSize size = stages->Measure(exchange, level);
    schedule.Add(size.edges, size.rounds, [=] { return stages->Make(exchange, level); });
  };
  const auto cross_axes = [&](Exchange exchange) {
    for (int level = 0; level < stages->depth(); ++level) add(exchange, level);
  };
  const auto gather_back = [&] {
    for (int level = stages->depth() - 1; level >= 0; --level) add(Exchange::kGather, level);
  };
  switch (op) {
    case CollectiveOp::kAllReduce:
      cross_axes(Exchange::kReduceScatter);
      gather_back();
      break;
    case CollectiveOp::kAllGather:
      gather_back();
      break;
    case CollectiveOp::kReduceScatter:
      cross_axes(Exchange::kReduceScatter);
      break;
    case CollectiveOp::kAllToAll:
      cross_axes(Exchange::kAllToAll);
      break;
    case CollectiveOp::kBroadcast:
      cross_axes(Exchange::kScatterFromRoot);
      gather_back();
      break;
    case CollectiveOp::kReduce: {
      cross_axes(Exchange::kReduceScatter);
      // Gathering to the root is scattering from it, run backwards.
      const size_t first_of_gather = schedule.stages.size();
      cross_axes(Exchange::kScatterFromRoot);
      ReverseStages(first_of_gather, /*reduces=*/false, schedule);
      break;
    }
    case CollectiveOp::kCollectivePermute:
    case CollectiveOp::kBarrier:
    case CollectiveOp::kGather:
    case CollectiveOp::kScatter:
      InvariantBroken("the op has a schedule on a grid", __FILE__, __LINE__);
  }
}

}  // namespace podsim
