#include "podsim/sim/runtime/simulation/scheduler.h"

#include <map>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/simulation/simulation.h"

namespace podsim {

namespace {

// Unwinds a fiber that will not take an error for an answer.
struct ForcedUnwind {};

}  // namespace

void Fiber::WakeAfter(Picos delay, bool is_timeout) {
  Engine& engine = scheduler_.simulation_.engine;
  // A turn's identity is whose it is and which of theirs, so a seed orders each turn anew.
  const uint64_t identity = engine.seed() == 0 ? number_ : Mix(number_, ticket_);
  engine.After(delay, Who(Actor::kHost, identity), this, (2 * ticket_) + (is_timeout ? 1 : 0));
}

void Fiber::Fire(uint64_t ticket) {
  has_timed_out_ = ticket % 2 == 1;
  if (this != &scheduler_.main_) scheduler_.SwitchTo(*this);
}

void Scheduler::SwitchTo(Fiber& fiber) {
  PODSIM_CHECK(current_ == &main_ && &fiber != &main_);
  PODSIM_CHECK(!fiber.has_ended_);
  ++turns_;
  ++fiber.ticket_;
  fiber.is_woken_ = false;
  current_ = &fiber;
  fiber.turn_.Give();
  main_.turn_.Take();
  current_ = &main_;
  if (!fiber.has_ended_) return;
  fiber.thread_.join();
  PODSIM_CHECK(running_ > 0);
  --running_;
}

Fiber& Scheduler::Spawn(std::string name, int number, std::function<void()> body) {
  auto made = std::make_unique<Fiber>(*this, std::move(name), number);
  Fiber& fiber = *made;
  fiber.clock = main_.clock;
  fiber.resynchronised_at = simulation_.launch_count;
  fiber.thread_ = std::thread([this, &fiber, run = std::move(body)] {
    fiber.turn_.Take();
    try {
      run();
    } catch (const ForcedUnwind&) {  // NOLINT(bugprone-empty-catch): its abort is reported.
    } catch (...) {
      if (exception_ == nullptr) exception_ = std::current_exception();
    }
    fiber.has_ended_ = true;
    main_.turn_.Give();
  });
  fibers_.push_back(std::move(made));
  ++running_;
  fiber.WakeAfter(0, /*is_timeout=*/false);
  return fiber;
}

void Scheduler::RunFibers(const std::function<bool()>& is_expecting) {
  const auto unwind = [&](const absl::Status& why) {
    for (size_t i = first_of_run_; i < fibers_.size(); ++i) fibers_[i]->abort_status.Update(why);
    if (fail_stuck_ops) fail_stuck_ops(why);
    // The engine may have stopped, so each is run by hand. None can block again.
    for (size_t i = first_of_run_; i < fibers_.size(); ++i) {
      if (!fibers_[i]->has_ended_) SwitchTo(*fibers_[i]);
    }
  };
  while ((running_ > 0 || is_expecting()) && exception_ == nullptr) {
    if (simulation_.engine.Step()) continue;
    unwind(ReportStall());
    break;
  }
  if (exception_ != nullptr) unwind(Refusal(Reason::kCancelled, "another host threw an exception"));
  for (; first_of_run_ < fibers_.size(); ++first_of_run_) {
    main_.clock = main_.clock.Joined(std::exchange(fibers_[first_of_run_]->clock, {}));
  }
  PODSIM_CHECK(running_ == 0);
  simulation_.Resynchronise();
  simulation_.RenewWorkLimit();
  if (exception_ != nullptr) std::rethrow_exception(std::exchange(exception_, nullptr));
}

absl::Status Scheduler::ReportStall() {
  std::map<std::string, std::vector<std::string>> by_cause;
  if (main_.waiting_for_ != nullptr && main_.waiting_for_->lists_main_thread)
    by_cause[main_.waiting_for_->describe()].push_back(main_.name);
  for (const auto& fiber : fibers_) {
    if (fiber->waiting_for_ != nullptr)
      by_cause[fiber->waiting_for_->describe()].push_back(fiber->name);
  }
  std::vector<std::string> lines;
  for (const auto& [cause, names] : by_cause)
    lines.push_back(Cat(ListSome(names, 3), ": blocked in ", cause));
  const absl::Status& refusal = simulation_.engine.refusal();
  absl::Status why = refusal.ok() ? simulation_.Deadlock(lines) : refusal;
  stall_watchers.Tell(why);
  return why;
}

absl::Status Scheduler::BlockMain(const WaitCondition& condition) {
  while (!condition.is_over() && !main_.has_timed_out_ && exception_ == nullptr) {
    if (simulation_.engine.Step()) continue;
    absl::Status why = ReportStall();
    if (fail_stuck_ops) fail_stuck_ops(why);
    return why;
  }
  // A wait that only times out may be a turn of an endless loop.
  if (!main_.has_timed_out_) simulation_.RenewWorkLimit();
  return absl::OkStatus();
}

absl::Status Scheduler::Block(Signal& signal, const WaitCondition& condition) {
  Fiber& fiber = *current_;
  if (callbacks_ > 0)
    return Refuse(Reason::kMisuse, "a callback or a kernel must not block in ",
                  condition.describe());
  PODSIM_RETURN_IF_ERROR(CheckAborted());
  if (condition.is_over()) return absl::OkStatus();
  fiber.waiting_for_ = &condition;
  fiber.has_timed_out_ = false;
  const Picos deadline = condition.timeout ? Later(simulation_.engine.now(),
                                                   std::max<Picos>(0, condition.timeout->count()))
                                           : kNever;
  absl::Status status;
  // What it waits for may come and go before its turn.
  while (status.ok() && !condition.is_over() && !fiber.has_timed_out_ &&
         (&fiber != &main_ || exception_ == nullptr)) {
    if (deadline != kNever)
      fiber.WakeAfter(deadline - simulation_.engine.now(), /*is_timeout=*/true);
    if (&fiber == &main_) {
      status = BlockMain(condition);
      ++main_.ticket_;
      continue;
    }
    signal.push_back(&fiber);
    main_.turn_.Give();
    fiber.turn_.Take();
    std::erase(signal, &fiber);
    status = fiber.abort_status;
  }
  fiber.waiting_for_ = nullptr;
  if (&fiber == &main_ && exception_ != nullptr)
    std::rethrow_exception(std::exchange(exception_, nullptr));
  if (!status.ok() || condition.is_over()) return status;
  return Refuse(Reason::kTimeout, fiber.name, ": ", condition.describe(), " timed out after ",
                FormatTime(*condition.timeout));
}

void Scheduler::Notify(const Signal& signal) {
  for (Fiber* fiber : signal) {
    PODSIM_CHECK(fiber->waiting_for_ != nullptr);
    if (fiber->is_woken_ || !fiber->waiting_for_->is_over()) continue;
    fiber->is_woken_ = true;
    fiber->WakeAfter(0, /*is_timeout=*/false);
  }
}

absl::Status Scheduler::Sleep(Duration time) {
  Signal never;
  const absl::Status status = Block(never, {[] { return false; }, [] { return "Sleep"; }, time});
  return ReasonOf(status) == Reason::kTimeout ? absl::OkStatus() : status;
}

absl::Status Scheduler::CheckAborted() {
  constexpr int kMostRefusedCalls = 100'000;
  if (is_on_host() && !current_->abort_status.ok()) {
    ++current_->refused_calls_;
    if (current_->refused_calls_ == kMostRefusedCalls) throw ForcedUnwind();
  }
  return current_->abort_status;
}

absl::Status Scheduler::Missed(const void* thing, const char* call) {
  using std::chrono::microseconds;
  constexpr int kFreeMisses = 10;
  constexpr Duration kLongest = std::chrono::seconds(10);
  Fiber& fiber = *current_;
  if (callbacks_ > 0) return absl::OkStatus();
  const Picos now = simulation_.engine.now();
  const bool is_new_run_of_polls = fiber.polled_until_ != now;
  fiber.polled_until_ = now;
  if (is_new_run_of_polls) {
    fiber.polling_since_ = now;
    fiber.misses_.clear();
  }
  int& misses = fiber.misses_[thing];
  ++misses;
  if (misses < kFreeMisses) return CheckAborted();
  const Duration polled(now - fiber.polling_since_);
  if (polled > kLongest) {
    return Refuse(Reason::kTimeout, fiber.name, " has done nothing but call ", call,
                  " in vain for ", FormatTime(kLongest));
  }
  fiber.misses_.clear();
  // It oversleeps what it polls for by a small share of its wait.
  constexpr int kPollsInAWait = 16;
  absl::Status status =
      Sleep(std::clamp<Duration>(polled / kPollsInAWait, microseconds(1), microseconds(1000)));
  fiber.polled_until_ = simulation_.engine.now();
  return status;
}

absl::Status Scheduler::Yield() {
  Fiber& fiber = *current_;
  if (!is_on_host() || !fiber.abort_status.ok()) return CheckAborted();
  fiber.WakeAfter(0, /*is_timeout=*/false);
  main_.turn_.Give();
  fiber.turn_.Take();
  return fiber.abort_status;
}

void Scheduler::Abort(Fiber& fiber, const absl::Status& why) {
  fiber.abort_status.Update(why);
  if (fiber.waiting_for_ != nullptr) fiber.WakeAfter(0, /*is_timeout=*/false);
}

void Scheduler::Call(const VectorClock& clock, const std::function<void()>& callback) {
  const VectorClock own = std::exchange(current_->clock, clock);
  ++callbacks_;
  // An exception must not unwind through the engine. The test gets it from its blocking call.
  try {
    callback();
  } catch (...) {
    if (exception_ == nullptr) exception_ = std::current_exception();
  }
  --callbacks_;
  current_->clock = own;
}

}  // namespace podsim
