// Decides when each op that a device has issued may start.
//
// A *launch* is one op, or the calls of one group. It needs some *lanes* to itself: the compute
// stream, a copy engine, or under NCCL's ordering each of its communicators. A lane serves launches
// in the order issued. A launch that is first on all its lanes starts as soon as the device has
// fewer than `max_in_flight` running, and holds its lanes until its last op has ended.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "podsim/sim/runtime/device.h"
#include "podsim/sim/runtime/internal/communicator.h"
#include "podsim/sim/runtime/internal/program_code.h"

namespace podsim {

class LaunchQueue {
 public:
  using Lane = std::variant<Instruction::Kind, Communicator>;

  struct Launch {
    // Its ops are the instructions from here on.
    int first_pc = 0;
    int ops = 1;
    std::set<Lane> lanes;
    // Of a copy: what its name stood for when it was issued.
    Buffer buffer;
  };

  explicit LaunchQueue(std::optional<int> max_in_flight) : max_in_flight_(max_in_flight) {}

  void Add(Launch launch);
  // The earliest launch that can start now, which then counts as running.
  std::optional<Launch> TakeReady();
  void OpEnded(int pc);

  int held_count() const { return static_cast<int>(launches_.size()) - running_; }
  // The earliest that has not started. Null if there is none.
  const Launch* FirstHeld() const;
  // Whether some launch lacks only a place among those in flight.
  bool is_full() const { return !ready_.empty(); }

 private:
  struct Entry {
    Launch launch;
    // Those on which an earlier launch has yet to end.
    int lanes_behind = 0;
    // 0 until it starts.
    int open_ops = 0;
  };

  std::optional<int> max_in_flight_;
  // By number, in the order issued.
  std::map<int64_t, Entry> launches_;
  std::map<Lane, std::deque<int64_t>> lanes_;
  std::set<int64_t> ready_;
  // An async op in a loop may be running several times over. The earliest ends first.
  std::multimap<int, int64_t> running_by_pc_;
  int64_t issued_ = 0;
  int running_ = 0;
};

}  // namespace podsim
