// The part of NodeRunner that keeps variables. Every op on one runs on the variable's device.

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

NodeResult NodeRunner::Variable(const NodeRun& run, const Tensor* initial) {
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
  if (is_new && shape && ValidateShape(*shape).ok()) variable.shape = shape;
  std::optional<Tensor> value = initial == nullptr ? std::nullopt : std::optional(*initial);
  if (!value && options_.shape_only && shape && ValidateShape(*shape).ok())
    value = Blank(attrs.Type("dtype").value_or(DType::kF32), *shape);
  const int op =
      value && !variable.value
          ? variable.value.emplace(GraphValue{{trace_.Source(run.step, *value)}}).pieces[0].op
          : trace_.Mark(run.step);
  return {{GraphValue{.after = {op}, .variable = entry->second}}, {op}};
}

GraphVariable& NodeRunner::Access(const GraphValue& handle, Step& step, bool needs_value) {
  GraphVariable& variable = variables_[handle.variable];
  if (needs_value && !variable.value) {
    throw KernelError(Refuse(Reason::kUninitializedVariable, "the variable ", Quoted(variable.name),
                             " has not been assigned\n  Put a control edge from its initialiser "
                             "before this, or feed the variable."));
  }
  step.device = variable.device;
  step.after.insert(step.after.end(), handle.after.begin(), handle.after.end());
  if (!variable.accesses.empty()) step.follows.push_back(variable.accesses.back().first);
  // The edge from the last write is only this run's, and must hide no race.
  if (variable.value && !variable.value->pieces.empty()) {
    if (const int maker = std::exchange(variable.value->pieces[0].op, -1); maker >= 0)
      step.follows.push_back(maker);
  }
  return variable;
}

GraphValue NodeRunner::Read(const GraphValue& handle, Step step) {
  GraphVariable& variable = Access(handle, step, /*needs_value=*/true);
  GraphValue value = *variable.value;
  const int op = trace_.Mark(step);
  variable.accesses.emplace_back(op, false);
  value.after.clear();
  value.pieces.empty() ? value.after.push_back(op) : void(value.pieces[0].op = op);
  return value;
}

NodeResult NodeRunner::Assign(const NodeRun& run) {
  Step step = run.step;
  GraphVariable& variable = Access(run.inputs[0], step, /*needs_value=*/false);
  GraphValue value = run.inputs.at(1);
  if (!value.pieces.empty()) {
    value = {.pieces = {trace_.Fetch(value, step.device)}, .gap = value.gap};
    const bool validates = run.attrs().Flag("validate_shape").value_or(run.op() == "Assign");
    if (validates && !variable.value && variable.shape) NeedShape(value.Type(), *variable.shape);
    if (variable.value && !variable.value->pieces.empty()) {
      const Tensor old = variable.value->Type();
      Need(old.dtype() == value.Type().dtype(), "it assigns ", value.Type().TypeString(),
           " to a variable that holds ", old.TypeString());
      if (validates) NeedShape(value.Type(), old.shape());
    }
  }
  for (const int op : OpsOf(value)) step.after.push_back(op);
  const int op = trace_.Mark(step);
  variable.accesses.emplace_back(op, true);
  value.after.clear();
  variable.value = std::move(value);
  return {GraphValues(run.signature().outputs.size(),
                      {.after = {op}, .variable = run.inputs[0].variable}),
          {op}};
}

NodeResult NodeRunner::RunOnVariables(NodeRun& run) {
  const std::string_view op = run.op();
  const GraphValue first = run.inputs[0];
  run.cores.clear();
  if (first.is_variable() && (op == "AssignVariableOp" || op == "Assign")) return Assign(run);
  if (op == "ReadVariableOp") {
    const GraphValue value = Read(first, run.step);
    const DType dtype = run.signature().outputs.at(0).dtype;
    if (!value.pieces.empty() && dtype != DType::kUnknown)
      Need(value.Type().dtype() == dtype, "it reads ", NameOf(dtype),
           " from a variable that holds ", value.Type().TypeString());
    return {{value}, OpsOf(value)};
  }
  if (op == "VarIsInitializedOp" || op == "IsVariableInitialized") {
    const GraphVariable& variable = Access(first, run.step, /*needs_value=*/false);
    return Source(run, WithIntegers(Blank(DType::kPred, {}), {variable.value ? 1 : 0}));
  }
  // An op that podsim does not know may do anything to a variable.
  const bool writes = run.kernel == nullptr || run.kernel->kind == TfKernel::Kind::kUpdate;
  std::vector<int> used;
  for (GraphValue& input : run.inputs) {
    if (!input.is_variable()) continue;
    used.push_back(input.variable);
    input =
        Access(input, run.step, /*needs_value=*/run.kernel != nullptr).value.value_or(GraphValue());
  }
  for (const GraphValue& input : run.inputs) {
    Need(input.pieces.empty() || input.pieces[0].op >= 0 ||
             trace_.DeviceOf(input.pieces[0]) == run.step.device,
         "its variables are on different devices");
  }
  NodeResult result = RunKernel(run);
  const bool has_new_values = run.kernel != nullptr && result.outputs.size() == used.size() &&
                              !result.outputs[0].pieces.empty();
  for (size_t i = 0; i < used.size(); ++i) {
    GraphVariable& variable = variables_[used[i]];
    variable.accesses.emplace_back(result.ends[0], writes);
    if (!writes) continue;
    const std::optional<GraphValue> old =
        std::exchange(variable.value,
                      has_new_values ? result.outputs[i]
                                     : GraphValue{.gap = static_cast<int>(trace_.gaps.size()) - 1});
    if (!old || old->pieces.empty()) continue;
    if (!has_new_values)
      variable.value->pieces = {
          trace_.Source({variable.name, variable.device, result.ends}, old->Type())};
    // An update is made in place.
    trace_.tensors[variable.value->pieces[0].tensor].buffer =
        trace_.tensors[old->pieces[0].tensor].buffer;
  }
  if (writes && run.kernel != nullptr)
    result.outputs.assign(run.signature().outputs.size(),
                          {.after = result.ends, .variable = first.variable});
  return result;
}

}  // namespace podsim
