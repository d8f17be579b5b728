#pragma once

#include "absl/status/statusor.h"

#include "podsim/sim/model/graph.h"

namespace podsim {

// Turns each cluster of TensorFlow 1's tpu.replicate into a Replicate of that name: the nodes that
// have its `_tpu_replicate` attr, between TPUReplicatedInput and TPUReplicatedOutput.
absl::StatusOr<Graph> ClusterTpuNodes(const Graph& graph);

}  // namespace podsim
