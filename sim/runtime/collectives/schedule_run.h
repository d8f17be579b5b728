// Takes a schedule through a network, transfer by transfer.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "podsim/sim/engine/core/bulk_flow.h"
#include "podsim/sim/runtime/collectives/schedule_values.h"

namespace podsim {

class ScheduleRun final : private FlowListener {
 public:
  // `members` are device indices. The first two arguments must outlive the run.
  ScheduleRun(const Schedule& schedule, const std::vector<int>& members, int64_t bytes);
  ~ScheduleRun();

  // Later transfers go through this network. `faults` is null for a run that is alone.
  void Attach(Network& network, FaultInjector* faults);
  void Begin();
  // Starts no more transfers.
  void Abandon() { is_abandoned_ = true; }
  // Called when the last transfer ends or the first fails. It must not destroy the run.
  std::function<void()> on_end;

  bool is_finished() const { return unfinished_ == 0; }
  // The ends of the transfer that found no route.
  const std::optional<std::pair<int, int>>& failed() const { return failed_; }
  // The run must live until its last flow has ended.
  bool has_flows() const { return flows_ > 0; }
  const Flips& flips() const { return flips_; }

  // For a run that is alone in a settled network: jumps over rounds that provably repeat, to no
  // later than just before `horizon`.
  void SkipRepeats(Picos horizon);

 private:
  class LivePattern;
  struct LiveStage;

  // A `member` is a position in the group.
  void EnterStage(int member, int stage);
  // Builds the stage when the first member reaches it.
  LiveStage& StageAt(int stage);
  int64_t BytesOf(const Edge& edge, size_t number) const;
  void LeavePattern(int member, int stage);
  // Counts one more member as done with the stage, and retires it after the last.
  void LeaveStage(int stage);
  bool HasDisjointPatterns(LiveStage& stage);
  void Fail(int from_device, int to_device);

  // For a schedule that is timed in bulk, and so has no stages to go through.
  void BeginBulk();
  void FlowEnded(uint64_t tag) override;
  void FlowFailed(uint64_t tag, int from_device, int to_device) override;

  const Schedule& schedule_;
  const std::vector<int>& members_;
  int64_t slot_bytes_;
  int64_t bytes_;
  Network* network_ = nullptr;
  FaultInjector* faults_ = nullptr;
  std::vector<std::unique_ptr<LiveStage>> stages_;
  // Left by every member, but perhaps still on the call stack.
  std::vector<std::unique_ptr<LiveStage>> retired_;
  // By member: the patterns of its stage that it has yet to finish.
  std::vector<int> open_patterns_;
  // Those whose first member began a round in this instant.
  std::vector<LivePattern*> advanced_;
  int unfinished_;
  int64_t flows_ = 0;
  bool is_abandoned_ = false;
  std::optional<std::pair<int, int>> failed_;
  Flips flips_;
  std::optional<BulkFlow> bulk_;
};

}  // namespace podsim
