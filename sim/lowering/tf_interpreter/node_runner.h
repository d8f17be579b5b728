// Records what one node does, unless it is control flow, a call or a collective.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/lowering/tf_interpreter/graph_compiles.h"
#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/spmd.h"
#include "podsim/sim/lowering/tf_interpreter/stated_costs.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/model/graphs/signature.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {

// One execution of a node.
struct NodeRun {
  const Graph& graph() const { return checked->graph(); }
  std::string_view op() const { return graph().op(node); }
  NodeAttrs attrs() const { return {graph(), node}; }
  const Signature& signature() const { return checked->signature(node); }

  const CheckedGraph* checked = nullptr;
  int node = 0;
  const TfKernel* kernel = nullptr;
  // It has the node's control edges.
  Step step;
  GraphValues inputs;
  // In a TPU region: the logical cores that it may use.
  std::vector<int> cores;
  // Its XLA cluster or -1, and which turn of a loop this is.
  int cluster = -1;
  int instance = 0;
  // XLA must compile it: it is on a TPU region's cores, or in a function with jit_compile.
  bool is_compiled = false;
};

// The reason of the first input that lacks values for one, or -1.
int WhyInputsAreMissing(const NodeRun& run);

struct NodeResult {
  GraphValues outputs;
  // What a control edge from it follows.
  Numbers ends;
};

struct GraphVariable {
  std::string name;
  int device = 0;
  // That of its node, if that is complete.
  std::optional<Shape> shape;
  // Unset until it is assigned.
  std::optional<GraphValue> value;
  // In the order of the run: the op, and whether it writes.
  std::vector<std::pair<int, bool>> accesses;
};

class NodeRunner {
 public:
  // Sources that are larger than `most_elements` are shape-only.
  NodeRunner(GraphTrace& trace, GraphCompiles& compiles, const GraphRunOptions& options,
             int64_t most_elements)
      : trace_(trace),
        compiles_(compiles),
        options_(options),
        most_elements_(most_elements),
        costs_(options.op_costs) {}

  absl::StatusOr<NodeResult> Run(NodeRun& run);
  absl::StatusOr<NodeResult> RunKernel(NodeRun& run);
  // A handle to the node's variable. `initial` is its value, if it has none yet.
  absl::StatusOr<NodeResult> Variable(const NodeRun& run, const Tensor* initial);
  NodeResult Source(const NodeRun& run, const Tensor& data);
  // A snapshot of a variable's value.
  absl::StatusOr<GraphValue> Read(const GraphValue& handle, Step step);
  // The same value, once the step has been passed.
  GraphValue Forward(GraphValue value, const Step& step);

  const std::vector<GraphVariable>& variables() const { return variables_; }
  int64_t most_elements() const { return most_elements_; }
  const StatedCosts& costs() const { return costs_; }

 private:
  absl::StatusOr<NodeResult> RunOnLists(NodeRun& run);
  absl::StatusOr<NodeResult> RunOnVariables(NodeRun& run);
  absl::StatusOr<NodeResult> Assign(const NodeRun& run);
  absl::StatusOr<NodeResult> Pass(const NodeRun& run);
  absl::StatusOr<NodeResult> Reshard(const NodeRun& run);
  absl::StatusOr<NodeResult> Constant(const NodeRun& run);
  absl::StatusOr<NodeResult> Opaque(const NodeRun& run, const std::string& why);
  absl::StatusOr<NodeResult> Placeholder(const NodeRun& run);
  absl::StatusOr<NodeResult> ReadVariable(const NodeRun& run);
  absl::StatusOr<NodeResult> RunKernelOnVariables(NodeRun& run);
  // Gives the variables, in the order of the inputs.
  absl::StatusOr<std::vector<int>> ReplaceHandlesByValues(NodeRun& run);
  void UpdateInPlace(GraphVariable& variable, GraphValue value);
  // What a variable holds after an op whose result podsim cannot compute.
  GraphValue UnknownValueOf(const GraphVariable& variable, const NodeRun& run, const Numbers& ends);
  // What a kernel gives on each core that shares it.
  struct Launches {
    Sharing sharing;  // Of the first result, where cores share the op.
    Shape whole;
    std::vector<std::vector<Piece>> by_share;
  };
  absl::StatusOr<Launches> LaunchOnCores(const NodeRun& run);
  absl::StatusOr<std::vector<Piece>> Launch(const NodeRun& run, const CoreShare& share);
  // The last op of the trace, which runs no kernel, takes any cost that the user gave the node.
  absl::Status ChargeStatedCost(const NodeRun& run);
  bool DrawsWithXla(const NodeRun& run) const;
  void NoteUnknownShape(const NodeRun& run, DType dtype);
  void ExplainMissingValues(const NodeRun& run, GraphValues& outputs);
  int NoteMissing(const NodeRun& run, const std::string& why);
  absl::Status CheckInitialized(const GraphValue& handle) const;
  // Moves the step to the variable's device, and after its last access.
  GraphVariable& Access(const GraphValue& handle, Step& step);

  GraphTrace& trace_;
  GraphCompiles& compiles_;
  const GraphRunOptions& options_;
  int64_t most_elements_;
  StatedCosts costs_;
  std::vector<GraphVariable> variables_;
  std::map<std::tuple<int, std::string, std::string>, int> variable_numbers_;
  // Replicas share their constants.
  std::map<const TensorLiteral*, Tensor> constants_;
};

}  // namespace podsim
