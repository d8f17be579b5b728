// Finds two devices that call two communicators in opposite orders. Such a run ends in podsim,
// where kernels always have room beside each other, but NCCL does not promise that.
//
// A communicator's calls end in order, and at once for all its members. So when a call ends, the
// members that share another communicator must each have issued as many of its open calls before
// this one. Calls of one group count as neither before nor after each other.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "podsim/sim/runtime/executor/communicator.h"

namespace podsim {

// Devices are indices.
struct OppositeOrders {
  // It issues `other_pc` before `pc`.
  int device = 0;
  int pc = 0;
  int other_pc = 0;
  // It issues its side of `pc` first.
  int peer = 0;
  int peer_pc = 0;
};

class OrderWatch {
 public:
  explicit OrderWatch(int devices) : open_(devices) {}

  // `batch` rises with each of the device's batches.
  void Issued(int device, const Communicator& communicator, int64_t batch, int pc);
  // Of the communicator's first open call, before any member's Ended.
  std::optional<OppositeOrders> Check(const Communicator& ending) const;
  void Ended(int device, const Communicator& communicator);

 private:
  struct Call {
    int64_t batch = 0;
    int pc = 0;
  };
  using OpenCalls = std::map<Communicator, std::deque<Call>>;

  // The device's open calls on `other` that it issued before its call on `ending`, or with it.
  int64_t CountBefore(int device, const Communicator& other, const Communicator& ending,
                      bool with_group) const;
  std::vector<Communicator> SharedCandidates(int device, const Communicator& ending) const;

  // By device.
  std::vector<OpenCalls> open_;
};

}  // namespace podsim
