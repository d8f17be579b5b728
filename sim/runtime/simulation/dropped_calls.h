#pragma once

// Finds hosts whose launches have got out of step.
//
// Calls are matched by their order alone. A launch that fails *drops* the calls that it had left,
// so the calls of its devices' next launch take their place, and meet those that other hosts made
// for the failed one. Hosts are still in step if each has dropped as many launches, or if they have
// all *resynchronised* since: seen a failure, passed a barrier or started anew.

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/runtime/simulation/communicator.h"

namespace podsim {

class DroppedCalls {
 public:
  struct Drop {
    // An index.
    int device = 0;
    // Launches are numbered in the order in which they were made.
    int64_t launch = 0;
    absl::Status why;
  };

  // By device index: the launch whose call it brings to a meeting.
  using Members = std::map<int, int64_t>;

  // The devices that have dropped more launches than some other, and the first of those drops.
  struct Skew {
    std::vector<int> ahead;
    std::vector<int> behind;
    Drop first;
  };

  bool empty() const { return drops_.empty(); }
  // Once for each launch, device and communicator.
  void Add(const Communicator& communicator, Drop drop);

  // Launches before `first_launch` do not count, since all the hosts have resynchronised since. If
  // the members are in step, their drops so far are forgotten. The communicator must have drops.
  std::optional<Skew> FindSkew(const Communicator& communicator, const Members& members,
                               int64_t first_launch);
  bool HasDrops(const Communicator& communicator) const { return drops_.contains(communicator); }

 private:
  std::map<Communicator, std::vector<Drop>> drops_;
};

}  // namespace podsim
