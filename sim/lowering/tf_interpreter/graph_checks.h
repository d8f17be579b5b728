// The ops whose job is to fail: Assert, EnsureShape, CheckNumerics and the like.

#pragma once

#include <vector>

#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"

namespace podsim {

// Throws KernelError if the node is such an op and its check fails. It also throws if the check
// needs something that podsim could not compute, unless the run is shape-only.
void RunCheck(const NodeRun& run, const std::vector<Gap>& gaps, bool is_shape_only);

}  // namespace podsim
