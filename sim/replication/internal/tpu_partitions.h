// TPUPartitionedInput and TPUPartitionedOutput stand for a tensor that is already split over the
// logical cores. The TPU rewrite drops them, and joins their pieces straight to the executions.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/model/graph.h"

namespace podsim {

bool IsTpuPartitionOp(std::string_view op);

// Empty unless the tensor is a partitioned input. One that is packed gives its piece `cores` times.
std::optional<std::vector<std::string>> PiecesOfPartitionedInput(const Graph& graph,
                                                                 std::string_view tensor,
                                                                 int cores);

// By output of that region: the partitioned output that takes it.
std::map<int, std::string> PartitionedOutputsOf(const Graph& graph, std::string_view region);

}  // namespace podsim
