#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace podsim {

// Calls work(0), work(1)... on `jobs` threads, and report(i, result) for each in order, one at a
// time. Neither may throw. Workers stay near the reports, so that few results wait in memory.
template <typename Work, typename Report>
void MapInOrder(size_t count, size_t jobs, const Work& work, const Report& report) {
  const size_t window = 64 * jobs;
  std::vector<std::optional<decltype(work(0))>> waiting(window);
  std::mutex mutex;
  std::condition_variable progressed;
  size_t started = 0;
  size_t reported = 0;
  const auto serve = [&] {
    std::unique_lock lock(mutex);
    while (true) {
      progressed.wait(lock, [&] { return started < reported + window; });
      if (started == count) return;
      const size_t index = started++;
      lock.unlock();
      auto result = work(index);
      lock.lock();
      waiting[index % window] = std::move(result);
      for (; waiting[reported % window]; waiting[reported++ % window].reset()) {
        report(reported, *waiting[reported % window]);
      }
      progressed.notify_all();
    }
  };
  std::vector<std::thread> helpers;
  while (helpers.size() + 1 < std::min(jobs, count)) helpers.emplace_back(serve);
  serve();
  for (std::thread& helper : helpers) helper.join();
}

}  // namespace podsim
