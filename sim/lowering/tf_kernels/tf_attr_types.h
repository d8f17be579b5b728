#pragma once

#include "absl/status/status.h"

#include "podsim/sim/model/graph.h"

namespace podsim {

// Refuses a node with an attr that a kernel reads, with a value of the wrong type.
// A kernel would take such an attr to be absent, and TensorFlow refuses it.
absl::Status CheckAttrTypes(const Graph& graph, int node);

}  // namespace podsim
