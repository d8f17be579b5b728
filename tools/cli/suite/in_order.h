// Works through a stream on several threads, and reports in the stream's order.
//
// Each thread takes a numbered batch from the stream, works on it without a lock, and leaves its
// results among those that wait. Whichever thread completes the oldest batch reports all that are
// then in order.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace podsim {

template <typename Item, typename Result>
class InOrder {
 public:
  // Gives nothing at the end. It is called by one thread at a time, as `report` is.
  std::function<std::optional<Item>()> next;
  // Called once for each thread, by the caller of Run, for the function that does its work.
  std::function<std::function<Result(Item&)>()> make_worker;
  // False stops the run.
  std::function<bool(Result&)> report;
  // Both are called ten times a second while the run lasts, and `watch` between two reports.
  std::function<void()> idle = [] {};
  std::function<void()> watch = [] {};

  // Throws what any of the functions threw first.
  void Run(size_t jobs) {
    running_ = jobs;
    std::vector<std::jthread> threads;
    while (threads.size() < jobs)
      threads.emplace_back([this, jobs, work = make_worker()] { Serve(jobs, work); });
    std::unique_lock lock(mutex_);
    while (!ended_.wait_for(lock, kWatchPeriod, [&] { return running_ == 0; })) {
      watch();
      lock.unlock();
      idle();
      lock.lock();
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr std::chrono::milliseconds kWatchPeriod{100};
  static constexpr std::chrono::milliseconds kQuickBatch{4};
  static constexpr size_t kLargestBatch = 64;
  static constexpr size_t kMostWaitingBatchesAJob = 16;

  void Serve(size_t jobs, const std::function<Result(Item&)>& work) {
    std::exception_ptr failure;
    try {
      // Quick items go in batches, so that threads seldom meet. The size never shows in the
      // results.
      size_t size = 1;
      while (WaitForRoom(jobs)) {
        const auto start = std::chrono::steady_clock::now();
        if (!DoBatch(size, work)) break;
        const bool was_quick = std::chrono::steady_clock::now() - start < kQuickBatch;
        size = was_quick ? std::min(size * 2, kLargestBatch) : std::max<size_t>(size / 4, 1);
      }
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (failure && !failure_) failure_ = failure;
    is_stopped_ |= failure != nullptr;
    --running_;
    progressed_.notify_all();
    ended_.notify_all();
  }

  // Workers stay near the reports, so that few results wait in memory.
  bool WaitForRoom(size_t jobs) {
    std::unique_lock lock(mutex_);
    progressed_.wait(
        lock, [&] { return is_stopped_ || waiting_.size() < kMostWaitingBatchesAJob * jobs; });
    return !is_stopped_;
  }

  bool DoBatch(size_t size, const std::function<Result(Item&)>& work) {
    std::vector<Item> items;
    size_t number = 0;
    {
      const std::lock_guard lock(source_mutex_);
      while (items.size() < size) {
        std::optional<Item> item = next();
        if (!item) break;
        items.push_back(*std::move(item));
      }
      if (items.empty()) return false;
      number = taken_;
      ++taken_;
    }
    std::vector<Result> results;
    for (Item& item : items) results.push_back(work(item));
    const std::lock_guard lock(mutex_);
    waiting_.emplace(number, std::move(results));
    while (waiting_.contains(reported_)) {
      for (Result& result : waiting_[reported_]) {
        if (is_stopped_) break;
        is_stopped_ = !report(result);
      }
      waiting_.erase(reported_);
      ++reported_;
    }
    progressed_.notify_all();
    return true;
  }

  std::mutex source_mutex_;
  size_t taken_ = 0;
  std::mutex mutex_;
  std::condition_variable progressed_;
  std::condition_variable ended_;
  std::map<size_t, std::vector<Result>> waiting_;
  size_t reported_ = 0;
  size_t running_ = 0;
  bool is_stopped_ = false;
  std::exception_ptr failure_;
};

}  // namespace podsim
