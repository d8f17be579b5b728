// A program's ops lie in one list. Devices with the same ops share a stretch of it, and loops are
// never unrolled.
#pragma once

#include <string>
#include <vector>

#include "podsim/sim/runtime/internal/collective_call.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

struct Instruction {
  enum class Kind : uint8_t {
    kCollective,
    kSend,
    kReceive,
    kCompute,
    kCopyIn,
    kCopyOut,
    kAllocate,
    kFree,
    kWait,
    kRepeat,
    kEndRepeat,
  };
  // Handles.
  static constexpr int kBlocking = 0;
  static constexpr int kEvery = -1;

  Kind kind = Kind::kWait;
  // Whether the device goes on without waiting for its handle.
  bool goes_on = false;
  // Whether `operand` is a distance from the device, among the ids.
  bool is_relative = false;
  int handle = kBlocking;
  // A peer's index, a position in one of the program's tables, or the other end of a loop.
  int operand = 0;
  // A message's channel, or a buffer's name.
  int detail = 0;
  // Bytes, or the turns of a loop.
  int64_t amount = 0;
  // The position among its neighbours, as the user wrote them, and the loop that it is in.
  int position = 0;
  int loop = -1;
};

struct ProgramCode {
  struct CollectiveSite {
    CollectiveCall call;
    int channel = 0;
    // Into `groupings`, or -1 for every device.
    int grouping = -1;
  };
  struct NamedKernel {
    std::string name;
    KernelCost cost;
  };
  struct Stretch {
    int begin = 0;
    int end = 0;
  };

  // Such as "op 1.0": the first op in the loop that is the second op.
  std::string Locate(int pc) const;

  std::vector<Instruction> instructions;
  // By device index.
  std::vector<Stretch> stretches;
  std::vector<CollectiveSite> collectives;
  // Lists of ids, of which each device takes the one that it is in.
  std::vector<std::vector<std::vector<int>>> groupings;
  std::vector<NamedKernel> kernels;
  std::vector<Allocation> allocations;
  // Of buffers and handles. The first is empty.
  std::vector<std::string> names = {""};
};

}  // namespace podsim
