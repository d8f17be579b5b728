// Writes a graph's trace as the executor's code. Each device takes its ops in the order in which
// they could start if no device were ever busy, and a tensor is sent as soon as it is made.

#pragma once

#include <memory>
#include <vector>

#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/code/program_code.h"

namespace podsim {

struct TraceCode {
  // It refers to the trace.
  std::shared_ptr<const ProgramCode> code;
  // By tensor, or kNoSlot. A device numbers its own.
  std::vector<int> slots;
  // By op: the last kernel before it on its device, or -1. An op's tally has the op's number.
  std::vector<int> kernel_before;
};

// `kept` tensors have their values at the end, and `held` ones stay in their devices' memory.
TraceCode WriteTraceCode(const GraphTrace& trace, Cluster& cluster, const std::vector<int>& kept,
                         const std::vector<int>& held);

}  // namespace podsim
