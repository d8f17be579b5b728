// tf.distribute gives each collective of a tf.function a placeholder for its instance key, and
// feeds those itself whenever the function is called. So does podsim.

#pragma once

#include <map>

#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// By placeholder. As in TensorFlow, each device counts the collectives of each group in the order
// in which they were traced, so that its n-th meets the others' n-th.
std::map<int, Tensor> MakeInstanceKeys(const Graph& graph, const OpTable& ops);

}  // namespace podsim
