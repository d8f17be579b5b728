// Writes a Dataflow as the executor's code.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/code/program_code.h"

namespace podsim {

struct EmitRequest {
  const Dataflow& flow;
  const Cluster& cluster;
  const HloOptions& options;
  // The id at each position.
  const std::vector<int>& order;
  // By value.
  const std::vector<bool>& is_needed;
  // A loop whose condition has no value takes one turn, and is tallied. Otherwise it is refused.
  bool guesses_loops = false;
};

struct EmittedCode {
  // It refers to the Dataflow.
  std::shared_ptr<const ProgramCode> code;
  // By value, or kNoSlot.
  std::vector<int> slots;
  // By tally: an exchange, a branch or a loop that was guessed, or a kernel with some of the
  // model's flops.
  std::vector<const FlowNode*> tallied;
};

EmittedCode Emit(const EmitRequest& request);

// Such as "all-reduce.3 (line 812, from train.py:40)".
std::string PlaceOf(const Dataflow& flow, const HloInstruction& op);

}  // namespace podsim
