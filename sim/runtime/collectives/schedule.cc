// The schedules that need no grid.
#include "podsim/sim/runtime/collectives/schedule.h"

#include <bit>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

// One level of a binomial tree: member m + step is the child of each multiple m of 2 * step.
void AddTreeLevel(int step, bool is_up, bool moves_all, Schedule& schedule) {
  const int members = schedule.members;
  schedule.Add(CeilDivide(members - step, int64_t{2} * step), 1, [=] {
    Strand strand;
    for (int child = step; child < members; child += 2 * step) {
      strand.edges.push_back({.from = is_up ? child : child - step,
                              .to = is_up ? child - step : child,
                              .base = moves_all ? 0 : child,
                              .count = moves_all ? members : std::min(step, members - child),
                              .reduces = is_up && moves_all});
    }
    return Stage{std::move(strand)};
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

void AddTreeStages(CollectiveOp op, Schedule& schedule) {
  for (int step = 1; step < schedule.members && op != CollectiveOp::kBroadcast; step *= 2) {
    AddTreeLevel(step, /*is_up=*/true, op != CollectiveOp::kAllGather, schedule);
  }
  for (auto step = std::bit_floor(schedule.members - 1U); step > 0; step /= 2) {
    AddTreeLevel(static_cast<int>(step), /*is_up=*/false, op != CollectiveOp::kReduceScatter,
                 schedule);
  }
}

void AddShiftStages(bool both_ways, Schedule& schedule) {
  const int members = schedule.members;
  schedule.reads_inputs = true;
  for (int shift = 1; shift <= (both_ways ? members / 2 : members - 1); ++shift) {
    std::vector<int> shifts = {shift};
    if (both_ways && 2 * shift != members) shifts.push_back(members - shift);
    schedule.Add(members * std::ssize(shifts), 1, [=] {
      Strand strand;
      for (const int by : shifts) {
        for (int from = 0; from < members; ++from) {
          const int to = (from + by) % members;
          strand.edges.push_back(
              {.from = from, .to = to, .digit = to, .digits = members, .landing = from});
        }
      }
      return Stage{std::move(strand)};
    });
  }
}

void AddChainStages(Schedule& schedule) {
  const int members = schedule.members;
  for (int round = 0; round < (2 * members) - 2; ++round) {
    const int first = std::max(0, round - members + 1);
    const int last = std::min(round, members - 2);
    schedule.Add(last - first + 1, 1, [=] {
      Strand strand;
      for (int from = first; from <= last; ++from) {
        strand.edges.push_back({.from = from, .to = from + 1, .base = round - from});
      }
      return Stage{std::move(strand)};
    });
  }
}

void AddPairsStage(std::vector<std::pair<int, int>> positions, Schedule& schedule) {
  schedule.reads_inputs = true;
  const int64_t edges = std::ssize(positions);
  schedule.Add(edges, 1, [pairs = std::move(positions), members = schedule.members] {
    Strand strand;
    for (const auto& [from, to] : pairs)
      strand.edges.push_back({.from = from, .to = to, .count = members});
    return Stage{std::move(strand)};
  });
}

void AddRootStage(int root, bool gathers, Schedule& schedule) {
  schedule.Add(schedule.members - 1, 1, [=, members = schedule.members] {
    Strand strand;
    for (int member = 0; member < members; ++member) {
      if (member == root) continue;
      strand.edges.push_back(
          {.from = gathers ? member : root, .to = gathers ? root : member, .base = member});
    }
    return Stage{std::move(strand)};
  });
}

void ReverseStages(size_t first, bool reduces, Schedule& schedule) {
  const auto begin = schedule.stages.begin() + static_cast<ptrdiff_t>(first);
  std::reverse(begin, schedule.stages.end());
  for (auto stage = begin; stage != schedule.stages.end(); ++stage) {
    *stage = [forwards = std::move(*stage), reduces] {
      Stage strands = forwards();
      for (Strand& strand : strands) {
        PODSIM_CHECK(strand.rounds == 1);
        for (Edge& edge : strand.edges) {
          std::swap(edge.from, edge.to);
          edge.reduces = reduces;
        }
      }
      return strands;
    };
  }
}

void AddCustomStages(const std::shared_ptr<const CustomSchedule>& custom, Schedule& schedule) {
  for (const auto& round : custom->rounds) {
    const std::shared_ptr<const std::vector<CustomSchedule::Move>> moves(custom, &round);
    schedule.Add(std::ssize(round), 1, [moves, members = schedule.members] {
      Strand strand;
      for (const CustomSchedule::Move& move : *moves) {
        strand.edges.push_back({.from = move.from,
                                .to = move.to,
                                .digit = move.block,
                                .digits = members,
                                .landing = move.into_block,
                                .reduces = move.reduce});
      }
      return Stage{std::move(strand)};
    });
  }
}

}  // namespace podsim
