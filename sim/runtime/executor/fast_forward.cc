// The whole simulation is deterministic, so once its state recurs, it repeats with that period
// until a loop ends or a fault starts. After turns of loops the state is sampled, as a hash of the
// pending events and flows and of each device's place. When two samples are equal, whole periods
// are added to the clock, to the loops' counters and to every running total. An outer loop is found
// in the same way, from the states that are left after its inner loops have been skipped.
#include "podsim/sim/runtime/executor/fast_forward.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

// The outermost loop that has turned between two samples, or the depth if none has.
size_t TurnedLoop(const std::vector<DeviceRun::Loop>& before,
                  const std::vector<DeviceRun::Loop>& now) {
  size_t level = 0;
  while (level < now.size() && before[level].turns_left == now[level].turns_left) ++level;
  return level;
}

}  // namespace

FastForward::FastForward(Simulation& simulation, const ProgramCode& code,
                         std::vector<DeviceRun>& runs, std::vector<Tally>& tallies)
    : simulation_(simulation),
      engine_(simulation.engine),
      code_(code),
      runs_(runs),
      tallies_(tallies),
      start_work_(engine_.work()),
      checked_work_(start_work_) {}

void FastForward::AfterTurn(int64_t executed, int64_t activity_of_others) {
  // A sample costs about as much as an op of every device.
  if (executed - sampled_at_ < std::ssize(runs_)) return;
  sampled_at_ = executed;
  const ClusterOptions& options = simulation_.options;
  const bool may_skip =
      options.fast_paths && !options.record_trace && (options.jitter == 0 || options.seed == 0);
  RefuseIfEndless(executed, may_skip);
  if (!may_skip || engine_.faults().is_counting()) {
    for (CycleFinder<Sample>& finder : finders_) finder.Reset();
    return;
  }
  for (size_t level = 0;; ++level) {
    if (level == finders_.size()) finders_.emplace_back();
    Sample now = TakeSample();
    now.state = Mix(now.state, activity_of_others);
    const std::optional<Sample>& before = finders_[level].kept();
    const int64_t times = before && before->state == now.state ? CountRepeats(*before, now) : 0;
    if (times <= 0) {
      finders_[level].Pass(std::move(now));
      return;
    }
    Skip(*before, now, times);
    finders_[level].Reset();
  }
}

FastForward::Sample FastForward::TakeSample() const {
  Sample sample{Mix(engine_.Fingerprint(), simulation_.rendezvous.Fingerprint()), engine_.now(),
                engine_.trace_hash()};
  sample.tallies = tallies_;
  sample.devices.reserve(runs_.size());
  for (const DeviceRun& run : runs_) {
    sample.state = Mix(Mix(Mix(sample.state, run.pc), run.open_hash), run.blocked_on ? 1 : 0);
    sample.state = Mix(sample.state, run.evaluated);
    sample.state = Mix(sample.state, run.last_compute_end == engine_.network().now() ? 1 : 0);
    sample.state = Mix(sample.state, run.buffers_hash);
    sample.devices.push_back({run.loops, run.executed,
                              run.blocked_on ? sample.time - run.blocked_since : 0,
                              run.blocked_on ? run.last_start - run.blocked_since : 0, run.usage});
    engine_.AddWork(1);
  }
  return sample;
}

int64_t FastForward::CountRepeats(const Sample& before, const Sample& now) const {
  const Picos period = now.time - before.time;
  int64_t times = kSaturated;
  bool has_turned = false;
  for (size_t device = 0; device < runs_.size(); ++device) {
    const DeviceSample& then = before.devices[device];
    const DeviceSample& since = now.devices[device];
    if (then.executed == since.executed) continue;
    if (then.blocked_for != since.blocked_for || then.waited_for != since.waited_for) return 0;
    const size_t level = TurnedLoop(then.loops, since.loops);
    if (level == since.loops.size()) return 0;
    for (size_t inner = level + 1; inner < since.loops.size(); ++inner) {
      if (then.loops[inner].turns_left != since.loops[inner].turns_left) return 0;
    }
    const DeviceRun::Loop& loop = since.loops[level];
    int64_t turns = loop.turns_left - 1;
    if (level == 0) {
      const int64_t step = code_.instructions[loop.pc].as<instr::Repeat>().turns - loop.turns_left;
      turns = std::min(turns, engine_.faults().NextStep() - 1 - step);
    }
    times = std::min(times, turns / (then.loops[level].turns_left - loop.turns_left));
    has_turned = true;
  }
  const Picos next_fault = engine_.faults().NextTime();
  if (period > 0 && next_fault != kNever)
    times = std::min(times, (next_fault - 1 - now.time) / period);
  return has_turned ? times : 0;
}

void FastForward::Skip(const Sample& before, const Sample& now, int64_t times) {
  const Picos period = now.time - before.time;
  const Picos skipped = SaturatingMultiply(period, times);
  if (Later(now.time, skipped) == kEndOfTime) {
    engine_.Stop(TimeOverflow());
    return;
  }
  engine_.Skip(skipped);
  engine_.trace_hash().Repeat(before.trace, times, period);
  for (size_t i = 0; i < tallies_.size(); ++i) {
    for (const auto part : {&Tally::count, &Tally::picoseconds})
      tallies_[i].*part += times * (tallies_[i].*part - before.tallies[i].*part);
  }
  for (size_t device = 0; device < runs_.size(); ++device) {
    const DeviceSample& then = before.devices[device];
    DeviceRun& run = runs_[device];
    // One that stood still goes on waiting through the skipped time.
    if (then.executed == run.executed) continue;
    const size_t level = TurnedLoop(then.loops, run.loops);
    run.loops[level].turns_left -=
        times * (then.loops[level].turns_left - run.loops[level].turns_left);
    run.blocked_since += skipped;
    run.last_start += skipped;
    run.usage.flops = SaturatingAdd(run.usage.flops,
                                    SaturatingMultiply(times, run.usage.flops - then.usage.flops));
    for (const auto part :
         {&DeviceUsage::waiting, &DeviceUsage::transferring, &DeviceUsage::computing}) {
      run.usage.*part += times * (run.usage.*part - then.usage.*part);
    }
  }
}

void FastForward::CountOpsBefore() {
  // One count for each loop that is open, and one for the code outside them.
  std::vector<int64_t> counts = {0};
  for (const Instruction& op : code_.instructions) {
    counts.back() = SaturatingAdd(counts.back(), 1);
    ops_before_.push_back(counts.back());
    if (op.is<instr::Repeat>()) counts.push_back(0);
    if (!op.is<instr::EndRepeat>()) continue;
    counts.pop_back();
    const Instruction& begin = code_.instructions[op.as<instr::EndRepeat>().begin_pc];
    const int64_t in_loop = SaturatingMultiply(ops_before_.back(), begin.as<instr::Repeat>().turns);
    counts.back() = SaturatingAdd(counts.back(), in_loop);
  }
}

int64_t FastForward::OpsLeft(const DeviceRun& run) const {
  // Only whole turns count, which is near enough for a run of this length.
  int64_t ops = 0;
  for (const DeviceRun::Loop& loop : run.loops) {
    const int end = code_.instructions[loop.pc].as<instr::Repeat>().end_pc;
    ops = SaturatingAdd(ops, SaturatingMultiply(loop.turns_left - 1, ops_before_[end]));
  }
  return ops;
}

void FastForward::RefuseIfEndless(int64_t executed, bool may_skip) {
  // A pattern, a fault or a leak gets this long to end the run. Work is slower with a trace, and
  // one of a small limit is meant to be filled.
  const FaultInjector& faults = engine_.faults();
  const bool is_settled = !may_skip && faults.NextTime() == kNever &&
                          faults.NextStep() == kSaturated && !faults.is_counting();
  const bool watches_trace = is_settled && engine_.records_trace() &&
                             simulation_.options.trace_limit >= limits::kTraceEvents;
  const int64_t patience = int64_t{1} << (watches_trace ? 18 : is_settled ? 22 : 23);
  if (engine_.work() - checked_work_ < std::max(patience, 64 * std::ssize(runs_))) return;
  checked_work_ = engine_.work();
  if (ops_before_.empty()) CountOpsBefore();
  double left = 0;
  for (const DeviceRun& run : runs_) left += static_cast<double>(OpsLeft(run));
  const double stretch = left / static_cast<double>(executed);
  const size_t trace_limit = simulation_.options.trace_limit;
  if (watches_trace &&
      stretch * static_cast<double>(engine_.trace().size()) > static_cast<double>(trace_limit))
    engine_.Stop(TraceTooLong(trace_limit));
  if (stretch * static_cast<double>(checked_work_ - start_work_) > limits::kWork)
    engine_.Stop(TooMuchWork());
}

}  // namespace podsim
