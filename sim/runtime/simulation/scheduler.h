// The one event loop, and the one way to wait for it: for launches, collectives, streams and host
// code.
//
// It lets ordinary blocking code run in virtual time. Each fiber is a thread, but only one thread
// runs at a time, and the engine decides which. The thread that made the cluster blocks by running
// the engine itself.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "podsim/sim/engine/core/engine.h"
#include "podsim/sim/runtime/simulation/vector_clock.h"
#include "podsim/sim/runtime/simulation/watchers.h"

namespace podsim {

class Scheduler;
struct Simulation;

// The right to run. A std::binary_semaphore yields before it sleeps, which on a busy machine costs
// a time slice at every handover.
class Baton {
 public:
  void Give() {
    const std::lock_guard lock(mutex_);
    is_given_ = true;
    given_.notify_one();
  }
  void Take() {
    std::unique_lock lock(mutex_);
    given_.wait(lock, [this] { return is_given_; });
    is_given_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable given_;
  bool is_given_ = false;
};

struct WaitCondition {
  std::function<bool()> is_over;
  // For a deadlock report, such as "Get of 'step'".
  std::function<std::string()> describe;
  std::optional<Duration> timeout;
  // Whether a deadlock report lists the main thread for it. Not so for a run that is all there is.
  bool lists_main_thread = true;
};

// The main thread, or one run of a host's function.
class Fiber final : private EventHandler {
 public:
  Fiber(Scheduler& scheduler, std::string name, int number)
      : name(std::move(name)), scheduler_(scheduler), number_(number) {}

  std::string name;
  VectorClock clock;
  // Of its host.
  int number() const { return number_; }
  // Once it is set, every blocking call returns it.
  absl::Status abort_status;
  // How many launches had been made when it last saw one fail, passed a barrier or started.
  int64_t resynchronised_at = 0;
  // By number: those where it has enqueued a lambda or borrowed memory.
  std::set<int> streams_with_its_code;

  void StopPolling() { polled_until_ = -1; }

 private:
  friend class Scheduler;
  struct Simulation;

  void Fire(uint64_t ticket) override;
  bool Wants(uint64_t ticket) const override { return ticket / 2 == ticket_; }
  void WakeAfter(Picos delay, bool is_timeout);

  Scheduler& scheduler_;
  int number_;
  std::thread thread_;
  Baton turn_;
  // Changes each time that it runs, which voids its other events.
  uint64_t ticket_ = 0;
  const WaitCondition* waiting_for_ = nullptr;
  bool is_woken_ = false;
  bool has_timed_out_ = false;
  bool has_ended_ = false;
  // Its run of polls that found nothing. The misses are those since it last slept.
  Picos polling_since_ = 0;
  Picos polled_until_ = -1;
  std::map<const void*, int> misses_;
  int refused_calls_ = 0;
};

// The fibers that wait for something to change.
using Signal = std::vector<Fiber*>;

class Scheduler {
 public:
  explicit Scheduler(Simulation& simulation) : simulation_(simulation) {}

  Fiber& current() { return *current_; }
  bool is_on_main() const { return current_ == &main_ && callbacks_ == 0; }
  bool is_in_callback() const { return callbacks_ > 0; }
  // How many turns fibers have had so far.
  int64_t turns() const { return turns_; }
  bool is_on_host() const { return current_ != &main_ && callbacks_ == 0; }

  // It starts from the present instant, knowing what the main thread knows.
  Fiber& Spawn(std::string name, int number, std::function<void()> body);
  // On the main thread. Runs until every fiber has ended and `is_expecting` more no longer holds.
  // Rethrows the first exception of any fiber.
  void RunFibers(const std::function<bool()>& is_expecting);

  // Returns a timeout, or why the fiber was aborted, unless the condition ends first.
  absl::Status Block(Signal& signal, const WaitCondition& condition);
  void Notify(const Signal& signal);
  absl::Status Sleep(Duration time);
  // For a poll that found nothing. A fiber that keeps asking about one thing sleeps a little, so
  // that time can pass, and in the end gets an error.
  absl::Status Missed(const void* thing, const char* call);
  // Lets the other fibers of this instant go first, as the seed has it.
  absl::Status Yield();
  void Abort(Fiber& fiber, const absl::Status& why);
  // Why the present fiber was aborted, if it was. One that keeps ignoring this is unwound.
  absl::Status CheckAborted();

  // Runs a user's callback, which knows what `clock` does and must not block.
  void Call(const VectorClock& clock, const std::function<void()>& callback);

  // Called when nothing can happen any more, to end the ops that are stuck.
  std::function<void(const absl::Status&)> fail_stuck_ops;
  // Told of a deadlock, or of why the engine has stopped, before anything unwinds.
  Watchers<absl::Status> stall_watchers;

 private:
  friend class Fiber;

  absl::Status BlockMain(const WaitCondition& condition);
  absl::Status ReportStall();
  void SwitchTo(Fiber& fiber);

  Simulation& simulation_;
  Fiber main_{*this, "the test", 0};
  Fiber* current_ = &main_;
  // Kept to the end, because the engine may hold events of theirs.
  std::vector<std::unique_ptr<Fiber>> fibers_;
  size_t first_of_run_ = 0;
  int64_t turns_ = 0;
  int running_ = 0;
  int callbacks_ = 0;
  std::exception_ptr exception_;
};

}  // namespace podsim
