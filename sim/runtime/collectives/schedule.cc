// The schedules that need no grid.
#include "podsim/sim/runtime/collectives/schedule.h"

#include <bit>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

// One level of a binomial tree: member m + step is the child of each multiple m of 2 * step.
void AddTreeLevel(int step, bool is_up, bool moves_all, Schedule& schedule) {
  const int members = schedule.members;
  schedule.Add(CeilDivide(members - step, int64_t{2} * step), 1, [=] {
    TransferPattern pattern;
    for (int child = step; child < members; child += 2 * step) {
      const int parent = child - step;
      pattern.edges.push_back({.from = is_up ? child : parent,
                               .to = is_up ? parent : child,
                               .first_slot = moves_all ? 0 : child,
                               .chunk_slots = moves_all ? members : std::min(step, members - child),
                               .reduces = is_up && moves_all});
    }
    return Stage{std::move(pattern)};
  });
}

}  // namespace

void Schedule::Add(int64_t edges, int rounds, std::function<Stage()> stage) {
  transfers = SaturatingAdd(transfers, SaturatingMultiply(edges, rounds));
  // A run keeps every member's place in a stage, however few of them send.
  distinct = SaturatingAdd(distinct, std::max<int64_t>(edges, members));
  widest = std::max(widest, edges);
  stages.push_back(std::move(stage));
}

void Schedule::TimeBy(Pipeline timing) {
  if (!timing.protocol.empty()) Append(algorithm, "/", timing.protocol);
  pipeline = std::move(timing);
}

int64_t Schedule::TimedTransfers() const {
  if (!pipeline) return transfers;
  return pipeline->bulk ? std::ssize(pipeline->bulk->loads) : std::ssize(pipeline->flows);
}

// Up a binomial tree to member 0, and down again. A level of sums or of results moves all the data,
// and a level that gathers or scatters moves only the blocks of the child's subtree.
void AddTreeStages(CollectiveOp op, Schedule& schedule) {
  if (op != CollectiveOp::kBroadcast) {
    const bool sums = op != CollectiveOp::kAllGather;
    for (int step = 1; step < schedule.members; step *= 2)
      AddTreeLevel(step, /*is_up=*/true, /*moves_all=*/sums, schedule);
  }
  const bool scatters = op == CollectiveOp::kReduceScatter;
  const auto widest_step = static_cast<int>(std::bit_floor(schedule.members - 1U));
  for (int step = widest_step; step > 0; step /= 2)
    AddTreeLevel(step, /*is_up=*/false, /*moves_all=*/!scatters, schedule);
}

void AddShiftStages(bool both_ways, Schedule& schedule) {
  const int members = schedule.members;
  schedule.reads_inputs = true;
  const int last_shift = both_ways ? members / 2 : members - 1;
  for (int shift = 1; shift <= last_shift; ++shift) {
    std::vector<int> shifts = {shift};
    if (both_ways && 2 * shift != members) shifts.push_back(members - shift);
    schedule.Add(members * std::ssize(shifts), 1, [=] {
      TransferPattern pattern;
      for (const int by : shifts) {
        for (int from = 0; from < members; ++from) {
          const int to = (from + by) % members;
          pattern.edges.push_back(
              {.from = from, .to = to, .chunk = to, .chunks = members, .target_chunk = from});
        }
      }
      return Stage{std::move(pattern)};
    });
  }
}

// Block b leaves the root in round b, and moves one member on in each round after that.
void AddChainStages(Schedule& schedule) {
  const int members = schedule.members;
  for (int round = 0; round < (2 * members) - 2; ++round) {
    const int first = std::max(0, round - members + 1);
    const int last = std::min(round, members - 2);
    schedule.Add(last - first + 1, 1, [=] {
      TransferPattern pattern;
      for (int from = first; from <= last; ++from) {
        pattern.edges.push_back({.from = from, .to = from + 1, .first_slot = round - from});
      }
      return Stage{std::move(pattern)};
    });
  }
}

void AddPairsStage(std::vector<std::pair<int, int>> positions, Schedule& schedule) {
  schedule.reads_inputs = true;
  const int64_t edges = std::ssize(positions);
  schedule.Add(edges, 1, [pairs = std::move(positions), members = schedule.members] {
    TransferPattern pattern;
    for (const auto& [from, to] : pairs)
      pattern.edges.push_back({.from = from, .to = to, .chunk_slots = members});
    return Stage{std::move(pattern)};
  });
}

void AddRootStage(int root, bool gathers, Schedule& schedule) {
  schedule.Add(schedule.members - 1, 1, [=, members = schedule.members] {
    TransferPattern pattern;
    for (int member = 0; member < members; ++member) {
      if (member == root) continue;
      pattern.edges.push_back(
          {.from = gathers ? member : root, .to = gathers ? root : member, .first_slot = member});
    }
    return Stage{std::move(pattern)};
  });
}

void ReverseStages(size_t first, bool reduces, Schedule& schedule) {
  const auto begin = schedule.stages.begin() + static_cast<ptrdiff_t>(first);
  std::reverse(begin, schedule.stages.end());
  for (auto stage = begin; stage != schedule.stages.end(); ++stage) {
    *stage = [forwards = std::move(*stage), reduces] {
      Stage patterns = forwards();
      for (TransferPattern& pattern : patterns) {
        PODSIM_CHECK(pattern.rounds == 1);
        for (Edge& edge : pattern.edges) {
          std::swap(edge.from, edge.to);
          edge.reduces = reduces;
        }
      }
      return patterns;
    };
  }
}

void AddCustomStages(const std::shared_ptr<const CustomSchedule>& custom, Schedule& schedule) {
  for (const auto& round : custom->rounds) {
    // Points at the round, and keeps the whole custom schedule alive.
    const std::shared_ptr<const std::vector<CustomSchedule::Move>> moves(custom, &round);
    schedule.Add(std::ssize(round), 1, [moves, members = schedule.members] {
      TransferPattern pattern;
      for (const CustomSchedule::Move& move : *moves) {
        pattern.edges.push_back({.from = move.from,
                                 .to = move.to,
                                 .chunk = move.block,
                                 .chunks = members,
                                 .target_chunk = move.into_block,
                                 .reduces = move.reduce});
      }
      return Stage{std::move(pattern)};
    });
  }
}

}  // namespace podsim
