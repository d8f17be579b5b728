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
    const int head = top.head;
    top.head = std::exchange(entries_[head].next, free_);
    free_ = head;
    if (top.head >= 0) return;
    if (Recent& recent = RecentFor(top.time); recent.tail == head) recent = {};
    std::pop_heap(heap_.begin(), heap_.end());
    heap_.pop_back();
  }

  void Push(Picos time, int item) {
    int entry = free_;
    if (entry < 0) {
      entry = static_cast<int>(entries_.size());
      entries_.emplace_back();
    }
    free_ = entries_[entry].next;
    entries_[entry] = {item, -1};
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
  struct Entry {
    int item = 0;
    int next = -1;
  };
  struct Bucket {
    Picos time;
    int head;
    // The heap keeps its greatest first.
    bool operator<(const Bucket& other) const {
      return time != other.time ? time > other.time : head > other.head;
    }
  };
  struct Recent {
    Picos time = -1;
    int tail = -1;
  };

  Recent& RecentFor(Picos time) {
    return recent_[static_cast<uint64_t>(time) * 0x9e3779b97f4a7c15 >> 58];
  }

  std::vector<Entry> entries_;
  int free_ = -1;
  std::vector<Bucket> heap_;
  std::array<Recent, 64> recent_;
};

}  // namespace podsim
