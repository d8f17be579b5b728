// Rings, halving-doubling, direct, torus and hierarchical collectives are one algorithm on
// different grids: scatter along each axis in turn, and gather back along them in reverse.
#include <map>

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

  // The edges of a stage, and the most rounds of any of them.
  std::pair<int64_t, int> Measure(Exchange exchange, int level) const {
    std::pair<int64_t, int> size = {0, 1};
    for (const Grid::Lane& lane : grid_.lanes) {
      const Grid::Axis& axis = grid_.axes[lane.axis_order[level]];
      const bool is_ring = IsRing(exchange, axis);
      const bool fans_out = !is_ring && exchange != Exchange::kScatterFromRoot;
      size.first += int64_t{members_} * (fans_out ? axis.size - 1 : 1);
      if (is_ring) size.second = std::max(size.second, axis.size - 1);
    }
    return size;
  }

  // Lanes that cross the same axis share a strand.
  Stage Make(Exchange exchange, int level) const {
    std::map<int, Strand> by_axis;
    for (int lane = 0; lane < std::ssize(grid_.lanes); ++lane) {
      AddLane(exchange, level, lane, by_axis[grid_.lanes[lane].axis_order[level]]);
    }
    Stage stage;
    for (auto& [axis, strand] : by_axis) stage.push_back(std::move(strand));
    return stage;
  }

 private:
  static bool IsRing(Exchange exchange, const Grid::Axis& axis) {
    return !axis.is_direct && exchange <= Exchange::kGather;
  }

  void AddLane(Exchange exchange, int level, int lane, Strand& strand) const {
    const auto& [order, direction] = grid_.lanes[lane];
    const Grid::Axis& axis = grid_.axes[order[level]];
    const int size = axis.size;
    int count = 1;
    for (int later = level + 1; later < depth(); ++later) count *= grid_.axes[order[later]].size;
    const int stretch = size * count;
    const bool is_ring = IsRing(exchange, axis);
    strand.rounds = is_ring ? size - 1 : 1;
    for (int member = 0; member < members_; ++member) {
      const int slot = slots_[lane][member];
      if (exchange == Exchange::kScatterFromRoot && slot % stretch != slots_[lane][0] % stretch)
        continue;
      const int own = axis.coords[member];
      Edge edge{.from = member,
                .lane = lane,
                .base = slot - (slot % stretch),
                .digits = size,
                .count = count,
                .reduces = exchange == Exchange::kReduceScatter};
      if (exchange == Exchange::kAllToAll) {
        edge.base = 0;
        edge.stretches = members_ / stretch;
        edge.landing = own;
      }
      for (int step = 1; step < (is_ring ? 2 : size); ++step) {
        const int peer = (own + size + (step * direction)) % size;
        edge.to = owners_[lane][slot + ((peer - own) * count)];
        edge.digit = exchange == Exchange::kGather ? own : peer;
        if (is_ring) edge.turn = size - direction;
        // The run that starts furthest from its owner goes first.
        if (is_ring && edge.reduces) edge.digit = (own + edge.turn) % size;
        strand.edges.push_back(edge);
      }
    }
  }

  Grid grid_;
  int members_;
  std::vector<std::vector<int>> slots_;
  // By lane and slot.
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
    const auto [edges, rounds] = stages->Measure(exchange, level);
    schedule.Add(edges, rounds, [=] { return stages->Make(exchange, level); });
  };
  Exchange outward = Exchange::kReduceScatter;
  if (op == CollectiveOp::kAllToAll) outward = Exchange::kAllToAll;
  if (op == CollectiveOp::kBroadcast) outward = Exchange::kScatterFromRoot;
  for (int level = 0; level < stages->depth() && op != CollectiveOp::kAllGather; ++level) {
    add(outward, level);
  }
  if (op == CollectiveOp::kReduceScatter || op == CollectiveOp::kAllToAll) return;
  if (op == CollectiveOp::kReduce) {
    const size_t gather = schedule.stages.size();
    for (int level = 0; level < stages->depth(); ++level) add(Exchange::kScatterFromRoot, level);
    ReverseStages(gather, /*reduces=*/false, schedule);
    return;
  }
  for (int level = stages->depth() - 1; level >= 0; --level) add(Exchange::kGather, level);
}

}  // namespace podsim
