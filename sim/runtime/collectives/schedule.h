// A collective as transfers. One schedule both takes the time and moves the values.
//
// Each of the N members holds N blocks. The data may be dealt into lanes, which take different
// paths, as NCCL's channels do. A lane has a piece of every block, in slots of an order of its own.
//
// A schedule is a list of stages, a stage has patterns that run side by side, and a pattern repeats
// its edges for some rounds. A ring all-reduce has two stages, reduce-scatter and all-gather. Each
// has one pattern of N edges and N - 1 rounds, and an edge sends a different slot in each round.
#pragma once

#include <compare>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/engine/core/bulk_flow.h"
#include "podsim/sim/engine/core/engine.h"
#include "podsim/sim/runtime/collective_spec.h"

namespace podsim {

// One transfer in each round of its pattern.
struct Edge {
  static constexpr int kSameChunk = -1;

  // Positions in the group.
  int from = 0;
  int to = 0;
  int lane = 0;
  // The slots from `first_slot` on are cut into `chunks` of `chunk_slots` each. Round r sends the
  // chunk (chunk + r * chunk_step) % chunks.
  int first_slot = 0;
  int chunk = 0;
  int chunks = 1;
  int chunk_step = 0;
  int chunk_slots = 1;
  // It sends that chunk of this many such spans of slots, which follow one another.
  int spans = 1;
  // The chunk that it lands in.
  int target_chunk = kSameChunk;
  bool reduces = false;

  int64_t slots() const { return int64_t{chunk_slots} * spans; }
};

// Rounds with the same transfers. A transfer starts when both its ends have reached its round, and
// a member moves on when all its transfers have ended.
struct TransferPattern {
  std::vector<Edge> edges;
  int rounds = 1;
};

// Patterns that run side by side. A member goes to the next stage when it has finished them all.
using Stage = std::vector<TransferPattern>;

// Which transfer of a schedule.
struct TransferId {
  int stage = 0;
  int pattern = 0;
  int round = 0;
  int edge = 0;

  auto operator<=>(const TransferId&) const = default;
};

// A schedule with all its rounds under way at once; see pipeline.h.
struct Pipeline {
  struct Flow {
    // Positions in the group.
    int from = 0;
    int to = 0;
    int64_t bytes = 0;
    TransferId first_transfer;
  };

  // Before the flows start.
  Picos fill = 0;
  // The library's, if there is one.
  std::string_view protocol;
  // A flow for each pair of members, or else one for each link.
  std::vector<Flow> flows;
  std::optional<BulkTraffic> bulk;
};

struct Schedule {
  std::string algorithm;
  int members = 0;
  int lanes = 1;
  // By lane, the slot of each block. Empty is in order.
  std::vector<std::vector<int>> slots;
  // Whether transfers carry the inputs, and not what earlier rounds left.
  bool reads_inputs = false;
  // Made only as a run reaches them.
  std::vector<std::function<Stage()>> stages;

  // If set, it takes the time, and the stages only move the values.
  std::optional<Pipeline> pipeline;
  // Of an uneven schedule, which has one pattern: each edge's bytes in place of its slots.
  std::vector<int64_t> edge_bytes;

  // Counted ahead, to refuse what is too large: of all rounds, of first rounds, and of one round.
  int64_t transfers = 0;
  int64_t distinct = 0;
  int64_t widest = 0;

  void Add(int64_t edges, int rounds, std::function<Stage()> stage);
  // Sets `pipeline`, and adds its protocol to the algorithm's name.
  void TimeBy(Pipeline timing);
  int64_t TimedTransfers() const;
};

// As [from][to], by position.
using PeerBytes = std::vector<std::vector<int64_t>>;

// Members arranged along axes, which a collective crosses one after another.
struct Grid {
  struct Axis {
    int size = 1;
    // By member.
    std::vector<int> coords;
    // Whether each member exchanges with all the others at once, or else round a ring.
    bool is_direct = false;
  };
  struct Lane {
    std::vector<int> axis_order;
    int direction = 1;
  };

  std::vector<Axis> axes;
  std::vector<Lane> lanes;
};

// Each adds its stages to a schedule that has its `members`.
void AddGridStages(CollectiveOp op, Grid grid, Schedule& schedule);
void AddTreeStages(CollectiveOp op, Schedule& schedule);
// All-to-all, with the member 1 on, then 2 on...
void AddShiftStages(bool both_ways, Schedule& schedule);
// A broadcast, pipelined a block at a time.
void AddChainStages(Schedule& schedule);
// Each member's whole data, to one other.
void AddPairsStage(std::vector<std::pair<int, int>> positions, Schedule& schedule);
// Each member's own block, straight to the root or from it.
void AddRootStage(int root, bool gathers, Schedule& schedule);
// Runs the stages from `first` on backwards, which turns a broadcast into a reduce and a scatter
// into a gather. Each must have one round.
void ReverseStages(size_t first, bool reduces, Schedule& schedule);
void AddCustomStages(const std::shared_ptr<const CustomSchedule>& custom, Schedule& schedule);

absl::Status CheckScheduleSize(const Schedule& schedule, CollectiveOp op);
// Where the spec's root is among `members`, which are device indices. The schedules of a broadcast
// and of a reduce take the first member for the root, so their group is turned to start there.
absl::StatusOr<int> RootPosition(const CollectiveSpec& spec, const std::vector<int>& members,
                                 const Topology& topology);

// The grid of an algorithm that has one. Empty if the members do not fill it.
std::optional<Grid> GridOf(Algorithm algorithm, const std::vector<int>& members, Engine& engine);

// What MakeSchedule chooses among on a machine with no CollectiveModel: the schedule for small
// sizes, and then that for large ones if it is another.
absl::StatusOr<std::vector<Schedule>> MakePlainSchedules(const CollectiveSpec& spec,
                                                         const std::vector<int>& members,
                                                         Engine& engine);

// `members` are device indices. For `auto`, it chooses by the machine and by `bytes`.
absl::StatusOr<Schedule> MakeSchedule(const CollectiveSpec& spec, const std::vector<int>& members,
                                      int64_t bytes, Engine& engine);

}  // namespace podsim
