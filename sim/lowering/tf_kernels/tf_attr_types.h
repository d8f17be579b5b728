#pragma once

#include "podsim/sim/model/graph.h"

namespace podsim {

// Throws KernelError if the node has an attr that a kernel reads, with a value of the wrong type.
// A kernel would take such an attr to be absent, and TensorFlow refuses it.
void CheckAttrTypes(const Graph& graph, int node);

}  // namespace podsim
