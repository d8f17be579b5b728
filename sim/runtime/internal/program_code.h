// A program's ops lie in one list. Devices with the same ops share a stretch of it, and loops are
// never unrolled.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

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
    // These three take no time.
    kEvaluate,
    kSwitch,
    kJump,
  };
  // Handles.
  static constexpr int kBlocking = 0;
  static constexpr int kEvery = -1;

  Kind kind = Kind::kWait;
  // Whether the device goes on without waiting for its handle.
  bool goes_on = false;
  // Whether the next op is of the same group, and so is launched with it.
  bool joins_next = false;
  // Whether `operand` is a distance from the device, among the ids.
  bool is_relative = false;
  // Whether `operand` is into the program's `messages`.
  bool has_site = false;
  int handle = kBlocking;
  // A peer's index, a position in one of the program's tables, the other end of a loop, or where a
  // jump lands.
  int operand = 0;
  // A message's channel, or a buffer's name.
  int detail = 0;
  // Bytes, the turns of a loop, or the work of an evaluation.
  int64_t amount = 0;
  // The position among its neighbours, as the user wrote them, and the loop that it is in.
  int position = 0;
  int loop = -1;
  // The Tally that counts it, or -1.
  int tally = -1;
};

struct ProgramCode {
  // As a source it is shape-only, and as a target it drops the value.
  static constexpr int kNoSlot = -1;

  struct CollectiveSite {
    CollectiveCall call;
    int channel = 0;
    // Into `groupings`, or -1 for every device.
    int grouping = -1;
    // Holds the input, and then the output. The time goes by the call's `bytes` all the same.
    int slot = kNoSlot;
  };
  struct MessageSite {
    // By device index. A device that has no peer does nothing.
    absl::flat_hash_map<int, int> peers;
    int slot = kNoSlot;
  };
  struct ValueStep {
    std::vector<int> inputs;
    std::vector<int> outputs;
    // Called only if every input has values. Without one, each input goes to its output.
    std::function<std::vector<Tensor>(const std::vector<Tensor>&)> apply;
    // Inputs that nothing reads later.
    std::vector<int> released;
  };
  struct Switch {
    // A pred picks the first target if it is true. An index that is out of range picks the last.
    int slot = kNoSlot;
    std::vector<int> targets;
    // If the slot has no value, the run ends with this, or else goes on to the next op.
    absl::Status if_unknown;
    // Of a loop's test: why a run ends that passes the limit on work while this loop turns.
    absl::Status if_endless;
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
  // Of the topology that a ProgramBuilder had.
  std::vector<int> numbered;
  std::vector<int> ids;
  std::vector<CollectiveSite> collectives;
  // Lists of ids, of which each device takes the one that it is in.
  std::vector<std::vector<std::vector<int>>> groupings;
  // Whether those are indices instead, which devices without an id have too.
  bool groups_by_index = false;
  std::vector<NamedKernel> kernels;
  std::vector<Allocation> allocations;
  std::vector<MessageSite> messages;
  std::vector<ValueStep> value_steps;
  std::vector<Switch> switches;
  int slots = 0;
  int tallies = 0;
  // Of op lists. Unset for a compiler's code, which has ordered its calls itself.
  std::optional<Ordering> ordering;
  bool has_async_ops = false;
  // TensorFlow's transfers go through no collective library.
  bool messages_are_plain_copies = false;
  // Names the op at a pc, in place of its position.
  std::function<std::string(int)> locate;
  // Of buffers and handles. The first is empty.
  std::vector<std::string> names = {""};
};

}  // namespace podsim
