// The instructions of the executor. A number that names a table is a position in the ProgramCode's.
#pragma once

#include <cstdint>
#include <variant>

#include "podsim/sim/model/dtype.h"

namespace podsim::instr {

// As a source it is shape-only, and as a target it drops the value.
inline constexpr int kNoSlot = -1;

// The handle of an op that the device waits for at once.
inline constexpr int kBlocking = 0;
// Waits for every open op.
inline constexpr int kEveryHandle = -1;

inline constexpr int kNoTally = -1;

struct FixedPeer {
  int device_index = 0;
};
// Counted round the devices that have an id.
struct PeerAtDistance {
  int distance = 0;
};
// Each device looks its own up. One that has none does nothing.
struct PeerByTable {
  int peer_table = 0;
};
using Peer = std::variant<FixedPeer, PeerAtDistance, PeerByTable>;

struct Message {
  int64_t bytes = 0;
  Peer peer;
  int channel = 0;
  int slot = kNoSlot;
  DType dtype = DType::kUnknown;
  // The peer is a host, whose memory is read or written without an op of its own.
  bool is_one_sided = false;
};

// These six take time, and so can be asynchronous.
struct Send : Message {};
struct Receive : Message {};
struct Collective {
  int site = 0;
};
struct Compute {
  int kernel = 0;
};
struct CopyToDevice {
  int buffer_name = 0;
};
struct CopyToHost {
  int buffer_name = 0;
};

struct Allocate {
  int allocation = 0;
  int buffer_name = 0;
};
struct Free {
  int buffer_name = 0;
};
// For the open ops with the instruction's handle.
struct Wait {};

struct Repeat {
  int64_t turns = 0;
  int end_pc = 0;
};
struct EndRepeat {
  int begin_pc = 0;
};
struct Evaluate {
  // In the engine's units.
  int64_t work = 0;
  int value_step = 0;
};
struct Switch {
  int site = 0;
};
struct Jump {
  int target_pc = 0;
};

using Operation = std::variant<Send, Receive, Collective, Compute, CopyToDevice, CopyToHost,
                               Allocate, Free, Wait, Repeat, EndRepeat, Evaluate, Switch, Jump>;

// What an instruction has besides its operation.
struct Context {
  // The front end's number for what the user wrote.
  int origin = 0;
  int handle = kBlocking;
  // The Tally that counts it.
  int tally = kNoTally;
  // Whether the device goes on without waiting for the handle.
  bool goes_on = false;
  // Whether the next instruction is of the same group, and so is launched with this one.
  bool joins_next = false;
};

struct Instruction : Context {
  template <typename... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(operation) || ...);
  }
  template <typename Kind>
  const Kind& as() const {
    return std::get<Kind>(operation);
  }

  // Whether it meets other devices.
  bool is_call() const { return is<Send, Receive, Collective>(); }
  bool is_copy() const { return is<CopyToDevice, CopyToHost>(); }
  // Of a send or a receive.
  const Message& message() const {
    if (is<Send>()) return as<Send>();
    return as<Receive>();
  }

  Operation operation;
};

}  // namespace podsim::instr
