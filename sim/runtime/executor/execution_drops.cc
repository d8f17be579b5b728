// The calls that a failed launch leaves unmade, and the check of later calls against them. See
// dropped_calls.h.

#include <algorithm>
#include <set>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/runtime/executor/execution.h"

namespace podsim {

// The lowest pc that the device has yet to end, or may come back to in a loop.
int Execution::FirstPcLeft(const DeviceRun& run) const {
  int first = run.open_calls > 0 ? run.first_open_call : run.pc;
  for (const DeviceRun::Loop& loop : run.loops) {
    if (loop.turns_left > 1) first = std::min(first, loop.pc);
  }
  for (int pc = run.end - 1; pc >= first; --pc) {
    const Instruction& op = code_.instructions[pc];
    if (op.is<instr::Jump>()) first = std::min(first, op.as<instr::Jump>().target_pc);
  }
  return first;
}

void Execution::RecordDroppedCalls() {
  // Then every member of every call drops it alike.
  if (devices_.size() == loaded_->devices.size()) return;
  for (Rank rank{}; rank != runs_.end_rank(); rank = RankAfter(rank)) {
    std::set<Communicator> communicators;
    for (int pc = FirstPcLeft(runs_[rank]); pc < runs_[rank].end; ++pc) {
      const Instruction& op = code_.instructions[pc];
      if (!op.is_call() || IsLeftOut(rank, op)) continue;
      const absl::StatusOr<Communicator> communicator = CommunicatorOf(rank, op);
      if (communicator.ok()) communicators.insert(*communicator);
    }
    for (const Communicator& communicator : communicators)
      simulation_.dropped_calls.Add(communicator, {devices_[rank], number_, failure_});
  }
}

// The first member to be told that a call has ended judges it for all, before any takes its values.
void Execution::FailIfOutOfStep(uint64_t tag, const Ending& ending) {
  const Communicator communicator = *CommunicatorOf(RankOf(tag), code_.instructions[PcOf(tag)]);
  if (!simulation_.dropped_calls.HasDrops(communicator)) return;

  std::vector<Execution*> launches;
  DroppedCalls::Members members;
  int64_t first_launch = resynchronised_at_;
  for (const Caller* member : ending.members) {
    // A stream's call is of no launch, and a failed launch's message was sent before it failed.
    auto* const launch = dynamic_cast<Execution*>(member->waiter);
    if (launch == nullptr || launch->is_over()) return;
    launches.push_back(launch);
    members[member->device] = launch->number_;
    first_launch = std::min(first_launch, launch->resynchronised_at_);
  }
  // One launch is in step with itself, whatever came before.
  if (std::ranges::count(launches, this) == std::ssize(launches)) first_launch = number_;
  const std::optional<DroppedCalls::Skew> skew =
      simulation_.dropped_calls.FindSkew(communicator, members, first_launch);
  if (!skew) return;

  const absl::Status mismatch =
      Refusal(Reason::kCollectiveMismatch,
              Cat("the launches that meet at ", Locate(tag),
                  " are out of step: ", engine_.NameDevices(skew->ahead),
                  " skipped the calls of a failed launch, and ", engine_.NameDevices(skew->behind),
                  " did not\n  That launch failed with: ", skew->first.why.message(),
                  "\n  After a failure, let all hosts pass a barrier before they launch again."),
              engine_.IdsOf(skew->ahead));
  for (Execution* const launch : launches) launch->End(mismatch);
}

}  // namespace podsim
