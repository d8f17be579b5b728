#include "podsim/sim/runtime/internal/launch_queue.h"

#include <utility>

#include "podsim/sim/base/internal/check.h"

namespace podsim {

void LaunchQueue::Add(Launch launch) {
  const int64_t number = issued_++;
  Entry& entry = launches_[number];
  entry.launch = std::move(launch);
  for (const Lane& lane : entry.launch.lanes) {
    std::deque<int64_t>& queue = lanes_[lane];
    if (!queue.empty()) ++entry.lanes_behind;
    queue.push_back(number);
  }
  if (entry.lanes_behind == 0) ready_.insert(number);
}

std::optional<LaunchQueue::Launch> LaunchQueue::TakeReady() {
  if (ready_.empty() || running_ == max_in_flight_) return std::nullopt;
  const int64_t number = ready_.extract(ready_.begin()).value();
  Entry& entry = launches_.at(number);
  entry.open_ops = entry.launch.ops;
  for (int op = 0; op < entry.launch.ops; ++op)
    running_by_pc_.emplace(entry.launch.first_pc + op, number);
  ++running_;
  return Launch{
      .first_pc = entry.launch.first_pc, .ops = entry.launch.ops, .buffer = entry.launch.buffer};
}

void LaunchQueue::OpEnded(int pc) {
  const auto earliest = running_by_pc_.lower_bound(pc);
  PODSIM_CHECK(earliest != running_by_pc_.end() && earliest->first == pc);
  const int64_t number = running_by_pc_.extract(earliest).mapped();
  Entry& entry = launches_.at(number);
  --entry.open_ops;
  if (entry.open_ops > 0) return;

  for (const Lane& lane : entry.launch.lanes) {
    std::deque<int64_t>& queue = lanes_.at(lane);
    PODSIM_CHECK(queue.front() == number);
    queue.pop_front();
    if (queue.empty()) {
      lanes_.erase(lane);
      continue;
    }
    Entry& next = launches_.at(queue.front());
    --next.lanes_behind;
    if (next.lanes_behind == 0) ready_.insert(queue.front());
  }
  launches_.erase(number);
  --running_;
}

const LaunchQueue::Launch* LaunchQueue::FirstHeld() const {
  for (const auto& [number, entry] : launches_) {
    if (entry.open_ops == 0) return &entry.launch;
  }
  return nullptr;
}

}  // namespace podsim
