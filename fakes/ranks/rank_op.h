// What the ranks of a distributed job ask for. A rank is a process with one device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/runtime/collective_spec.h"

namespace podsim::ranks {

// A rank numbers its ops from 0, in the order that it issues them.
using OpId = int64_t;

// A sequence of calls that are matched in order: the nth legs of all its members make one
// *meeting*.
struct CallLine {
  // For people, such as "the default group".
  std::string name;
  // Ranks. Of messages: the sender and the receiver.
  std::vector<int> members;
  bool is_for_messages = false;
  // Its calls pass between the hosts, and take no part of the devices or their links.
  bool is_on_hosts = false;
};

// One rank's part in one meeting.
struct Leg {
  int line = 0;
  // For people, such as "all_reduce(SUM) of float32[8]".
  std::string text;
  // What every member must agree on.
  std::string signature;

  CollectiveOp op = CollectiveOp::kBarrier;
  Reduction reduce = Reduction::kSum;
  // A rank.
  std::optional<int> root;
  DType dtype = DType::kU8;
  // As nccl-tests gives the size.
  int64_t bytes = 0;
  // Of an uneven all-to-all, in bytes and by member.
  std::vector<int64_t> send_sizes;
  std::vector<int64_t> recv_sizes;
};

// A kernel, a pause of the host, a call, or a copy between the device and its host. It begins when
// the ops that it names have ended.
struct RankOp {
  enum class Kind : uint8_t { kKernel, kPause, kCall, kCopyIn, kCopyOut };

  Kind kind = Kind::kKernel;
  std::vector<OpId> after;
  // Of a kernel, or for the trace.
  std::string stream;
  std::string name;
  // Such as "train.py:12".
  std::string place;
  // Of a kernel or a pause, and of a copy once it has ended.
  Duration time{0};
  // Of a copy.
  int64_t bytes = 0;
  // Faults that wait for this step start when the op ends.
  std::optional<int64_t> step;

  // Those of one call progress together.
  std::vector<Leg> legs;
  // A call fails if it has not ended so long after it was issued. That may end the process, as
  // NCCL's watchdog does.
  std::optional<Duration> timeout;
  bool is_timeout_fatal = false;
};

}  // namespace podsim::ranks
