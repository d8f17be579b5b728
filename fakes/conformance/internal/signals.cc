#include "podsim/fakes/conformance/internal/signals.h"

#include "podsim/fakes/conformance/internal/verdict.h"

namespace podsim::conformance {

absl::Status Gate::Pass() {
  std::unique_lock lock(mutex_);
  // A device that runs kernels on the calling thread could never see the gate open.
  if (std::this_thread::get_id() != opener_) {
    const bool has_opened = opened_.wait_for(lock, patience_, [&] { return is_open_; });
    if (!has_opened)
      return absl::DeadlineExceededError("a call that must enqueue and return waited for a kernel");
  }
  was_passed_ = true;
  return absl::OkStatus();
}

void Gate::Open() {
  // Gives an op that wrongly does not wait some time to run. A sound device passes without it.
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  const std::lock_guard lock(mutex_);
  is_open_ = true;
  opened_.notify_all();
}

void Callback::operator()(const absl::Status& status) const {
  const std::lock_guard lock(record_->mutex);
  record_->statuses.push_back(status);
  record_->called.notify_all();
}

int Callback::calls() const {
  const std::lock_guard lock(record_->mutex);
  return static_cast<int>(record_->statuses.size());
}

absl::Status Callback::Await() const {
  std::unique_lock lock(record_->mutex);
  Expect(record_->called.wait_for(lock, patience_, [&] { return !record_->statuses.empty(); }),
         "an op has ended, but its `done` is never called");
  return record_->statuses.front();
}

}  // namespace podsim::conformance
