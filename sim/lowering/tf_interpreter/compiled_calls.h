// What TensorFlow refuses in a function with jit_compile=True.

#pragma once

#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/lowering/tf_interpreter/node_runner.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

// The call is one program on one device, and cannot reach a variable on another.
absl::Status CheckLocalVariables(const NodeRun& call, const std::vector<GraphVariable>& variables,
                                 const Topology& topology);

// For a node of the function.
absl::Status CheckCompilable(const NodeRun& run);

}  // namespace podsim
