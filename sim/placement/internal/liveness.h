#pragma once

#include <vector>

#include "podsim/sim/model/graphs/checked_graph.h"

namespace podsim {

// When each node of a graph with Switch and Merge runs.
struct Liveness {
  explicit Liveness(const CheckedGraph& checked);

  // By node. Nodes that run under the same conditions have the same number.
  std::vector<int> conditions;
  // By node: the innermost loop that it is in, from 1; or 0. An Enter and an Exit are in theirs.
  std::vector<int> frames;
  int frame_count = 0;
};

}  // namespace podsim
