// Runs a placed graph without a clock, to learn which ops it does and on which shapes.

#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/lowering/tf_interpreter/graph_functions.h"
#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/replication/regions/expansion.h"
#include "podsim/sim/runtime/simulation/deadlock.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct InterpreterInput {
  const CheckedGraph& checked;
  const Topology& topology;
  const GraphRunOptions& options;
  // By node.
  const std::vector<int>& devices;
  // Null for a graph that had no regions.
  const Expansion* expansion = nullptr;
  // By node: its XLA cluster, or -1. It may be empty.
  std::vector<int> clusters;
  // By node and output. A variable's feed is its first value.
  std::map<std::pair<int, int>, Tensor> feeds;
  // Nodes and outputs, where -1 only runs the node.
  std::vector<std::pair<int, int>> fetches;
  // Whether each replica runs on its first core alone.
  bool ignores_shardings = false;
};

struct Interpretation {
  GraphTrace trace;
  GraphValues fetched;
  // For the check: each output of each top-level node that has values, as it first came.
  std::vector<std::pair<std::string, GraphValue>> observed;
  std::vector<GraphVariable> variables;
  std::vector<GraphCompile> compiles;
  // Sorted: the nodes whose time is not known.
  std::vector<std::string> uncosted;
  // Not empty if the run could not finish.
  std::vector<StalledOp> stalled_ops;
  // The trace's functions refer to the attrs in these.
  std::unique_ptr<GraphFunctions> functions;
};

absl::StatusOr<Interpretation> Interpret(const InterpreterInput& input);

}  // namespace podsim
