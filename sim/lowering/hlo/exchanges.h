// HLO's collectives, as the runtime's.

#pragma once

#include <cstdint>
#include <vector>

#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/runtime/collective.h"

namespace podsim {

// `reducer` is the plain op of its `to_apply`, if it has one. Throws BadInput.
Exchange BindCollective(const Dataflow& flow, const FlowNode& node, const ElementwiseOp* reducer);

// The wait for an asynchronous exchange. It reads all of the exchange's arrays, which keeps them.
FlowNode WaitFor(const FlowNode& start);

// The size as nccl-tests gives it: what an all-gather writes, or what any other reads.
int64_t BytesOf(const Dataflow& flow, const FlowNode& exchange);

// An exchange's spec and groups, with ids for positions. Pairs go into the spec, and their group is
// every device of the run.
CollectiveRequest RequestFor(const Dataflow& flow, const FlowNode& exchange,
                             const std::vector<int>& order);

}  // namespace podsim
