#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "podsim/sim/engine/core/picos.h"

namespace podsim {

// A priority queue of small integers by time. Thousands of flows often share an instant, so the
// heap holds lists, and an item that joins a recent list costs no heap operation.
class TimeBuckets {
 public:
  bool empty() const { return heap_.empty(); }
  // These three need a queue that is not empty.
  Picos first_time() const { return heap_.front().time; }
  int first() const { return entries_[heap_.front().head].item; }
  void Pop() {
    Bucket& top = heap_.front();
    const int popped = top.head;
    top.head = entries_[popped].next;
    entries_[popped].next = free_;
    free_ = popped;
    if (top.head != kEnd) return;

    // The bucket is empty, so nothing may be appended to it any more.
    Recent& recent = RecentFor(top.time);
    if (recent.tail == popped) recent = {};
    std::pop_heap(heap_.begin(), heap_.end());
    heap_.pop_back();
  }

  void Push(Picos time, int item) {
    int entry = free_;
    if (entry == kEnd) {
      entry = static_cast<int>(entries_.size());
      entries_.emplace_back();
    }
    free_ = entries_[entry].next;
    entries_[entry] = {item, kEnd};
    Recent& recent = RecentFor(time);
    if (recent.time == time) {
      entries_[recent.tail].next = entry;
    } else {
      heap_.push_back({time, entry});
      std::push_heap(heap_.begin(), heap_.end());
    }
    recent = {time, entry};
  }

 private:
  // Ends a list of entries: a bucket's, or that of the free ones.
  static constexpr int kEnd = -1;
  static constexpr int kRecentBits = 6;

  struct Entry {
    int item = 0;
    int next = kEnd;
  };
  struct Bucket {
    Picos time;
    int head;
    // The heap keeps its greatest first.
    bool operator<(const Bucket& other) const {
      return time != other.time ? time > other.time : head > other.head;
    }
  };
  // The last entry of a bucket. A miss in this cache only makes a second bucket for the time.
  struct Recent {
    Picos time = -1;
    int tail = kEnd;
  };

  Recent& RecentFor(Picos time) {
    // Fibonacci hashing: the top bits of the product with 2^64 over the golden ratio.
    constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
    return recent_[(static_cast<uint64_t>(time) * kMultiplier) >> (64 - kRecentBits)];
  }

  std::vector<Entry> entries_;
  int free_ = kEnd;
  std::vector<Bucket> heap_;
  std::array<Recent, 1 << kRecentBits> recent_;
};

}  // namespace podsim
