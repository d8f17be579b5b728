// The part of NodeRunner that keeps variables. Every op on one runs on the variable's device.

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

// One whose shape is known.
bool HoldsTensor(const GraphVariable& variable) {
  return variable.value && !variable.value->pieces.empty();
}

absl::Status CheckAssignment(const NodeRun& run, const GraphVariable& variable,
                             const Tensor& type) {
  const bool validates = run.attrs().Flag("validate_shape").value_or(run.op() == "Assign");
  if (!variable.value)
    return validates && variable.shape ? CheckShape(type, *variable.shape) : absl::OkStatus();
  if (variable.value->pieces.empty()) return absl::OkStatus();
  const Tensor old = variable.value->Type();
  if (old.dtype() != type.dtype())
    return Refuse(Reason::kInvalidTensor, "it assigns ", type.TypeString(),
                  " to a variable that holds ", old.TypeString());
  return validates ? CheckShape(type, old.shape()) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<NodeResult> NodeRunner::Variable(const NodeRun& run, const Tensor* initial) {
  const NodeAttrs attrs = run.attrs();
  std::string name = attrs.Text("shared_name").value_or("");
  // TensorFlow reserves this name for variables that are shared with no other node.
  constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  if (name.empty() || name == kAnonymous) name = run.step.name;
  const auto [entry, is_new] = variable_numbers_.try_emplace(
      {run.step.device, attrs.Text("container").value_or(""), name}, variables_.size());
  if (is_new) variables_.push_back({name, run.step.device});
  GraphVariable& variable = variables_[entry->second];
  const std::optional<Shape> shape = attrs.Integers("shape");
  const bool has_shape = shape && ValidateShape(*shape).ok();
  if (is_new && has_shape) variable.shape = shape;

  std::optional<Tensor> first_value;
  if (initial != nullptr) {
    first_value = *initial;
  } else if (options_.shape_only && has_shape) {
    PODSIM_ASSIGN_OR_RETURN(first_value,
                            Tensor::ShapeOnly(attrs.Type("dtype").value_or(DType::kF32), *shape));
  }
  int op = 0;
  if (first_value && !variable.value) {
    variable.value = GraphValue{{trace_.Source(run.step, *first_value)}};
    op = variable.value->pieces[0].op;
  } else {
    op = trace_.Mark(run.step);
  }
  return NodeResult{{GraphValue{.after = {op}, .variable = entry->second}}, {op}};
}

absl::Status NodeRunner::CheckInitialized(const GraphValue& handle) const {
  const GraphVariable& variable = variables_[handle.variable];
  if (variable.value) return absl::OkStatus();
  return Refuse(Reason::kUninitializedVariable, "the variable ", Quoted(variable.name),
                " has not been assigned\n  Put a control edge from its initialiser "
                "before this, or feed the variable.");
}

GraphVariable& NodeRunner::Access(const GraphValue& handle, Step& step) {
  GraphVariable& variable = variables_[handle.variable];
  step.device = variable.device;
  step.after.insert(step.after.end(), handle.after.begin(), handle.after.end());
  if (!variable.accesses.empty()) step.follows.push_back(variable.accesses.back().first);
  // The edge from the last write is only this run's, and must hide no race.
  if (HoldsTensor(variable)) {
    int& writer = variable.value->pieces[0].op;
    if (writer >= 0) step.follows.push_back(writer);
    writer = -1;
  }
  return variable;
}

absl::StatusOr<GraphValue> NodeRunner::Read(const GraphValue& handle, Step step) {
  PODSIM_RETURN_IF_ERROR(CheckInitialized(handle));
  GraphVariable& variable = Access(handle, step);
  GraphValue value = *variable.value;
  const int op = trace_.Mark(step);
  variable.accesses.emplace_back(op, false);
  value.after.clear();
  if (value.pieces.empty()) {
    value.after.push_back(op);
  } else {
    value.pieces[0].op = op;
  }
  return value;
}

absl::StatusOr<NodeResult> NodeRunner::Assign(const NodeRun& run) {
  Step step = run.step;
  GraphVariable& variable = Access(run.inputs[0], step);
  GraphValue value = run.inputs.at(1);
  if (!value.pieces.empty()) {
    PODSIM_ASSIGN_OR_RETURN(Piece piece, trace_.Fetch(value, step.device));
    value = {.pieces = {std::move(piece)}, .why_missing = value.why_missing};
    PODSIM_RETURN_IF_ERROR(CheckAssignment(run, variable, value.Type()));
  }
  for (const int op : OpsOf(value)) step.after.push_back(op);
  const int op = trace_.Mark(step);
  variable.accesses.emplace_back(op, true);
  value.after.clear();
  variable.value = std::move(value);
  const GraphValue handle{.after = {op}, .variable = run.inputs[0].variable};
  return NodeResult{GraphValues(run.signature().outputs.size(), handle), {op}};
}

absl::StatusOr<NodeResult> NodeRunner::ReadVariable(const NodeRun& run) {
  PODSIM_ASSIGN_OR_RETURN(const GraphValue value, Read(run.inputs[0], run.step));
  const DType dtype = run.signature().outputs.at(0).dtype;
  const bool knows_both_dtypes = !value.pieces.empty() && dtype != DType::kUnknown;
  if (knows_both_dtypes && value.Type().dtype() != dtype)
    return Refuse(Reason::kInvalidTensor, "it reads ", NameOf(dtype),
                  " from a variable that holds ", value.Type().TypeString());
  return NodeResult{{value}, OpsOf(value)};
}

absl::StatusOr<NodeResult> NodeRunner::RunOnVariables(NodeRun& run) {
  const std::string_view op = run.op();
  run.cores.clear();
  if (run.inputs[0].is_variable() && (op == "AssignVariableOp" || op == "Assign"))
    return Assign(run);
  if (op == "ReadVariableOp") return ReadVariable(run);
  if (op == "VarIsInitializedOp" || op == "IsVariableInitialized") {
    const bool is_initialized = Access(run.inputs[0], run.step).value.has_value();
    return Source(run, *Tensor::Filled(DType::kPred, {}, is_initialized ? 1 : 0));
  }
  return RunKernelOnVariables(run);
}

absl::StatusOr<std::vector<int>> NodeRunner::ReplaceHandlesByValues(NodeRun& run) {
  std::vector<int> used;
  for (GraphValue& input : run.inputs) {
    if (!input.is_variable()) continue;
    // An op without a kernel may be the one that initializes it.
    if (run.kernel != nullptr) PODSIM_RETURN_IF_ERROR(CheckInitialized(input));
    used.push_back(input.variable);
    const GraphVariable& variable = Access(input, run.step);
    input = variable.value.value_or(GraphValue());
  }
  for (const int number : used) {
    if (HoldsTensor(variables_[number]) && variables_[number].device != run.step.device)
      return Refuse(Reason::kInvalidTensor, "its variables are on different devices");
  }
  return used;
}

void NodeRunner::UpdateInPlace(GraphVariable& variable, GraphValue value) {
  if (HoldsTensor(variable)) {
    const int old = variable.value->pieces[0].tensor;
    trace_.tensors[value.pieces[0].tensor].buffer = trace_.tensors[old].buffer;
  }
  variable.value = std::move(value);
}

// The variable keeps its shape. If the inputs had values, the op has just noted why it has none.
GraphValue NodeRunner::UnknownValueOf(const GraphVariable& variable, const NodeRun& run,
                                      const Numbers& ends) {
  GraphValue value{.why_missing = WhyInputsAreMissing(run)};
  if (value.why_missing < 0) value.why_missing = static_cast<int>(trace_.missing_values.size()) - 1;
  if (!HoldsTensor(variable)) return value;
  value.pieces = {trace_.Source({variable.name, variable.device, ends}, variable.value->Type())};
  const bool is_shape_only = most_elements_ != kSaturated;
  if (is_shape_only) value.why_missing = -1;
  return value;
}

// The kernel runs on the variables' values. Those of an update become their new values.
absl::StatusOr<NodeResult> NodeRunner::RunKernelOnVariables(NodeRun& run) {
  PODSIM_ASSIGN_OR_RETURN(const std::vector<int> used, ReplaceHandlesByValues(run));
  PODSIM_ASSIGN_OR_RETURN(NodeResult result, RunKernel(run));

  const bool is_update = run.kernel != nullptr && run.kernel->kind == TfKernel::Kind::kUpdate;
  // An op that podsim does not know may do anything to a variable.
  const bool writes = is_update || run.kernel == nullptr;
  for (const int number : used) variables_[number].accesses.emplace_back(result.ends[0], writes);
  if (!writes) return result;

  const bool has_new_values =
      is_update && result.outputs.size() == used.size() && !result.outputs[0].pieces.empty();
  for (size_t i = 0; i < used.size(); ++i) {
    GraphVariable& variable = variables_[used[i]];
    UpdateInPlace(variable,
                  has_new_values ? result.outputs[i] : UnknownValueOf(variable, run, result.ends));
  }
  if (!is_update) return result;

  // An update of a ref gives the ref again, and one of a resource gives nothing.
  const GraphValue handle{.after = result.ends, .variable = used[0]};
  result.outputs.assign(run.signature().outputs.size(), handle);
  return result;
}

}  // namespace podsim
