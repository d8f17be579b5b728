// The ops of all ranks, on a cluster. An op begins when those that it names have ended. A kernel
// then runs on its device. A call's legs arrive at their meetings, and a meeting runs once every
// live member has arrived.
//
// A rank that is not *live* has no process. It stands ready for every meeting, and does as the
// first live member does.
//
// A meeting that a fault breaks never ends, as on a real machine. Its members learn of that through
// their timeouts.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "podsim/fakes/ranks/rank_op.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/program.h"
#include "podsim/sim/runtime/simulation/simulation.h"

namespace podsim::ranks {

struct OpNode {
  enum class State : uint8_t { kQueued, kBegun, kEnded };

  RankOp op;
  State state = State::kQueued;
  Picos began = kNever;
  // Of the ops that it names, or once it has begun, of its legs.
  int open = 0;
  std::vector<OpId> dependants;
  // By leg: the meeting's number on its line.
  std::vector<int64_t> meetings;
  // The ops that the host had waited for since its last op.
  std::vector<OpId> host_after;
};

struct Meeting {
  enum class State : uint8_t { kGathering, kRunning, kEnding, kBroken };

  struct Part {
    int rank = 0;
    OpId op = 0;
    Leg leg;
    std::string place;
    Picos arrived = kNever;
  };

  const Part* PartOf(int rank) const;

  int line = 0;
  int64_t number = 0;
  State state = State::kGathering;
  // In the order issued.
  std::vector<Part> parts;
  int arrivals = 0;
  Picos started = 0;
  // Why it is broken.
  absl::Status failure;
  // What the rendezvous refers to while it runs.
  std::vector<CollectiveCall> calls;
};

struct CallTotal {
  int64_t calls = 0;
  Duration time{0};
};

// Over every attempt of a job.
struct JobTotals {
  // By rank. A device may do all three at once.
  std::map<int, DeviceUsage> usage;
  // By place, op, bytes and members. A meeting counts once.
  std::map<std::tuple<std::string, std::string, int64_t, int>, CallTotal> calls;
  // Channels are never used twice.
  int lines = 0;
};

class OpGraph final : private EventHandler, private Waiter, private FlowListener {
 public:
  struct RankState {
    int device = 0;
    bool is_live = false;
    // From `first` on. Those before it have ended.
    std::deque<OpNode> nodes;
    OpId first = 0;
    // By op, or kNever.
    std::vector<Picos> ends;
    // Of the calls that timed out.
    std::map<OpId, std::string> failures;
    std::map<std::string, Stream> streams;
  };

  struct LineState {
    CallLine line;
    int channel = 0;
    int live_members = 0;
    std::map<int, int64_t> issued;
    // How many meetings there have been, and the ids of those that have not ended.
    int64_t count = 0;
    std::map<int64_t, uint64_t> open;
  };

  // `devices` are indices, by rank. With `keeps_history`, no op is ever dropped. It must live as
  // long as the cluster runs.
  OpGraph(Cluster& cluster, const std::vector<int>& devices, JobTotals& totals, bool keeps_history);

  // Called when an op has ended, in time or not.
  std::function<void(int rank, OpId op)> on_end;

  void MakeLive(int rank);
  int AddLine(CallLine line);
  // Gives the number of each leg's meeting.
  std::vector<int64_t> Add(int rank, RankOp op, std::vector<OpId> host_after);
  // Nothing more begins, and nobody is told of what ends.
  void Abandon() { is_abandoned_ = true; }

  bool HasEnded(int rank, OpId op) const { return ranks_.at(rank).ends.at(op) != kNever; }
  // Whether some op will end without anyone's help.
  bool is_busy() const { return running_ > 0; }
  // Whether some op waits only because of a fault.
  bool is_struck() const { return is_struck_; }
  // A meeting whose members do not agree, once they have all called; or with `even_if_early`, at
  // once.
  const Meeting* FindMismatch(bool even_if_early) const;

  Cluster& cluster() const { return cluster_; }
  const std::vector<RankState>& ranks() const { return ranks_; }
  const std::vector<LineState>& lines() const { return lines_; }
  const std::map<uint64_t, Meeting>& meetings() const { return meetings_; }
  const OpNode& node(int rank, OpId op) const {
    return ranks_[rank].nodes.at(op - ranks_[rank].first);
  }

 private:
  enum class Timer : uint8_t { kPause, kDeadline, kMeeting };

  void Fire(uint64_t tag) override;
  bool Wants(uint64_t tag) const override;
  void Ended(uint64_t id, const Ending& ending) override;
  void FlowEnded(uint64_t subject) override;
  void FlowFailed(uint64_t subject, int from, int to) override;
  std::string Locate(uint64_t /*meeting*/) const override { return "a rank's call"; }

  OpNode& NodeOf(int rank, OpId op) { return ranks_[rank].nodes.at(op - ranks_[rank].first); }
  void SetTimer(Timer timer, uint64_t subject, Duration delay);
  int64_t Join(int rank, OpId op, const Leg& leg, const std::string& place);
  void BeginReadyOps();
  void Begin(int rank, OpId op);
  void BeginKernel(int rank, OpId op);
  void BeginCopy(int rank, OpId op);
  void Arrive(int rank, OpId op, size_t leg);
  void StartIfGathered(uint64_t id);
  void RunCollective(uint64_t id);
  void RunMessage(uint64_t id);
  void EndMeeting(uint64_t id);
  void EndLeg(int rank, OpId op);
  void TimeOut(int rank, OpId op);
  void End(int rank, OpId op);

  Cluster& cluster_;
  Engine& engine_;
  JobTotals& totals_;
  bool keeps_history_;
  std::vector<RankState> ranks_;
  std::vector<LineState> lines_;
  std::map<uint64_t, Meeting> meetings_;
  uint64_t meetings_made_ = 0;
  // The ids of those whose members do not agree.
  std::vector<uint64_t> mismatches_;
  // A queue, so that a long chain of ops that take no time does not recurse.
  std::deque<std::pair<int, OpId>> ready_;
  bool is_beginning_ = false;
  int running_ = 0;
  bool is_struck_ = false;
  bool is_abandoned_ = false;
};

}  // namespace podsim::ranks
