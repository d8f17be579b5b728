#pragma once

#include <string>

#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct Caller;

// How a collective or a message ended, for one of its devices.
struct Ending {
  absl::Status status;
  // Since the last device arrived.
  Picos running_time = 0;
  // Null unless the device gave a tensor.
  const Tensor* output = nullptr;
  std::string_view algorithm;
  // In the order that they are told. A message's sender comes first.
  absl::Span<const Caller* const> members;
  // Of a reduce or a gather, only the root has one.
  bool has_result = true;
  // What the sender of a message attached to it.
  const void* attachment = nullptr;
};

// Whoever made a call that needs other devices.
class Waiter {
 public:
  // Called once for each call, perhaps before the call returns.
  virtual void Ended(uint64_t tag, const Ending& ending) = 0;
  // Where the call stands in the user's program, such as "op 2".
  virtual std::string Locate(uint64_t tag) const = 0;

 protected:
  ~Waiter() = default;
};

struct Caller {
  // An index into the topology.
  int device = 0;
  Waiter* waiter = nullptr;
  uint64_t tag = 0;
};

}  // namespace podsim
