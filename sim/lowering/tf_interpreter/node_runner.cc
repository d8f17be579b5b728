#include "podsim/sim/lowering/tf_interpreter/node_runner.h"

#include <algorithm>
#include <array>

#include "absl/status/statusor.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/tf_interpreter/graph_checks.h"
#include "podsim/sim/lowering/tf_kernels/tf_attr_types.h"
#include "podsim/sim/lowering/tf_kernels/tf_light_ops.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/replication/regions/tpu_expansion.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {
namespace {

template <typename T>
T Value(absl::StatusOr<T> result) {
  if (!result.ok()) throw KernelError(result.status());
  return *std::move(result);
}

void Extend(Numbers& numbers, const Numbers& more) {
  numbers.insert(numbers.end(), more.begin(), more.end());
}

std::optional<Shape> Complete(const std::optional<Shape>& shape) {
  return shape && ValidateShape(*shape).ok() ? shape : std::nullopt;
}

bool IsKnown(const GraphValue& value) {
  return !value.pieces.empty() &&
         std::all_of(value.pieces.begin(), value.pieces.end(),
                     [](const Piece& piece) { return piece.data.has_values(); });
}

bool OnlyPasses(std::string_view op) {
  constexpr auto kOps = std::to_array<std::string_view>(
      {"Identity", "IdentityN", "RefIdentity", "StopGradient", "PreventGradient", "Snapshot",
       "PlaceholderWithDefault", "LoopCond", "XlaSharding", "EnsureShape", "NoOp", "ControlTrigger",
       "DisableCopyOnRead", "_Retval", "Assert", "GuaranteeConst", "DebugGradientIdentity"});
  return std::find(kOps.begin(), kOps.end(), op) != kOps.end();
}

// Whether the time of an op that no kernel ran is that of its bytes.
bool TakesOnlyItsBytes(const NodeRun& run, bool knows_shapes) {
  if (run.kernel == nullptr) return knows_shapes && IsLightOp(run.op());
  if (run.kernel->kind == TfKernel::Kind::kFree) return true;
  return knows_shapes && run.kernel->kind != TfKernel::Kind::kHeavy;
}

}  // namespace

NodeResult NodeRunner::Run(NodeRun& run) {
  const std::string_view op = run.op();
  if (op == "Const") return Constant(run);
  if (op == "VarHandleOp" || op == "VariableV2" || op == "Variable") return Variable(run, nullptr);
  if (op == "_TPUCompileMlir")
    return {{}, {compiles_.Region(run.step, run.attrs().Integer("_ops").value_or(1))}};
  if (op == "Placeholder") {
    const std::optional<Shape> shape = Complete(run.attrs().Integers("shape"));
    Need(options_.shape_only && shape, "it needs a feed",
         shape ? ", or the run needs \"shape_only\": true" : "");
    return Source(run, Blank(run.signature().outputs.at(0).dtype, *shape));
  }
  // A ref that enters an ordinary input is read there.
  for (size_t i = 0; i < run.inputs.size(); ++i) {
    const TensorType type = run.signature().inputs[i];
    if (run.inputs[i].is_variable() && !type.is_ref && type.dtype != DType::kResource &&
        type.dtype != DType::kUnknown)
      run.inputs[i] = Read(run.inputs[i], run.step);
  }
  if (op == "XlaSharding" && run.cores.size() > 1 && !run.inputs.at(0).pieces.empty() &&
      ShardingAttr(run.attrs()))
    return Reshard(run);
  RunCheck(run, trace_.gaps, /*is_shape_only=*/most_elements_ != kSaturated);
  if (run.kernel != nullptr) CheckAttrTypes(run.graph(), run.node);
  if (OnlyPasses(op)) return Pass(run);
  return std::any_of(run.inputs.begin(), run.inputs.end(),
                     [](const GraphValue& input) { return input.is_variable(); })
             ? RunOnVariables(run)
             : RunKernel(run);
}

NodeResult NodeRunner::Source(const NodeRun& run, const Tensor& data) {
  NodeResult result{{GraphValue()}};
  for (const int device : run.cores.empty() ? std::vector{run.step.device} : run.cores) {
    result.ends.push_back(
        result.outputs[0]
            .pieces.emplace_back(trace_.Source({run.step.name, device, run.step.after}, data))
            .op);
  }
  return result;
}

NodeResult NodeRunner::Constant(const NodeRun& run) {
  const TensorLiteral* literal = run.attrs().Literal("value");
  Need(literal != nullptr, "it needs a tensor as its value");
  const Tensor blank = Blank(literal->dtype, literal->shape);
  const bool has_values = HasValues(literal->dtype) && blank.element_count() <= most_elements_;
  const auto [entry, is_new] = constants_.try_emplace(literal, blank);
  if (is_new && has_values)
    entry->second = Value(literal->Materialize(Mix(options_.seed, run.graph().name(run.node))));
  NodeResult result = Source(run, entry->second);
  if (!HasValues(literal->dtype))
    result.outputs[0].gap =
        GapOf(run, Cat("podsim holds no values of dtype ", NameOf(literal->dtype)));
  return result;
}

GraphValue NodeRunner::Forward(GraphValue value, const Step& step) {
  Step passed = step;
  Extend(passed.after, OpsOf(value));
  value.after = {trace_.Mark(passed)};
  return value;
}

NodeResult NodeRunner::Pass(const NodeRun& run) {
  NodeResult result{run.inputs};
  Step step = run.step;
  for (GraphValue& value : result.outputs) {
    // Among several cores, a tensor stays as it is until an op needs some part of it.
    if (!value.pieces.empty() && run.cores.size() <= 1)
      value = {.pieces = {trace_.Fetch(value, step.device)}, .gap = value.gap};
    Extend(step.after, OpsOf(value));
  }
  result.ends = {trace_.Mark(step)};
  trace_.ops.back().cost = costs_.Find(run.step.name, run.op(), run.attrs());
  if (run.op() == "Assert") result.outputs.clear();
  for (GraphValue& value : result.outputs) {
    const bool is_here =
        value.pieces.size() == 1 && trace_.DeviceOf(value.pieces[0]) == step.device;
    value.after = is_here ? Numbers() : result.ends;
    if (is_here) value.pieces[0].op = result.ends[0];
  }
  return result;
}

NodeResult NodeRunner::Reshard(const NodeRun& run) {
  const GraphValue& input = run.inputs[0];
  NodeResult result{{GraphValue{.shape = input.Type().shape(), .gap = input.gap}}};
  const Tiles tiles = Value(TilesOverCores(*ShardingAttr(run.attrs()), result.outputs[0].shape,
                                           static_cast<int>(run.cores.size())));
  for (size_t core = 0; core < tiles.size(); ++core) {
    if (!tiles[core]) continue;
    Piece piece = trace_.Fetch(input, run.cores[core], tiles[core]);
    Step step{run.step.name, run.cores[core], run.step.after};
    step.after.push_back(piece.op);
    piece.op = trace_.Mark(step);
    result.ends.push_back(piece.op);
    piece.tile = tiles[core];
    result.outputs[0].pieces.push_back(std::move(piece));
  }
  return result;
}

int NodeRunner::GapOf(const NodeRun& run, const std::string& why) {
  trace_.gaps.push_back({run.step.name, std::string(run.op()), why});
  return static_cast<int>(trace_.gaps.size()) - 1;
}

std::vector<Piece> NodeRunner::Launch(const NodeRun& run, const CoreShare& share,
                                      const TfKernel& kernel) {
  std::vector<Piece> pieces;
  Tensors data;
  for (size_t i = 0; i < run.inputs.size(); ++i)
    data.push_back(
        pieces.emplace_back(trace_.Fetch(run.inputs[i], share.device, share.inputs[i])).data);
  const std::vector<TensorType>& types = run.signature().outputs;
  const TfOp op{data, run.attrs(), types.empty() ? DType::kUnknown : types[0].dtype, types.size(),
                most_elements_};
  const Tensors results = kernel.apply(op);
  std::optional<KernelCost> cost = costs_.Find(run.step.name, run.op(), op.attrs);
  if (!cost && kernel.kind != TfKernel::Kind::kFree) {
    cost = CostOfOp(data, results, op.flops);
    cost->bytes = op.bytes.value_or(cost->bytes);
  }
  Step step = run.step;
  step.device = share.device;
  if (run.cluster >= 0) compiles_.InCluster(run.cluster, run.instance, data, step, cost);
  if (run.cluster < 0 && run.cores.empty()) compiles_.OnDemand(run.op(), data, step, cost);
  const auto again = [&kernel, attrs = op.attrs, dtype = op.dtype, count = op.outputs,
                      most = most_elements_](const Tensors& in) {
    return kernel.apply({in, attrs, dtype, count, most});
  };
  const ValueFunction apply = AllHaveValues(data) ? ValueFunction(again) : nullptr;
  std::vector<Piece> made = trace_.Compute(step, pieces, results, apply, cost);
  trace_.ops.back().type = run.op();
  return made;
}

NodeResult NodeRunner::RunKernel(NodeRun& run) {
  if (run.kernel == nullptr) return Opaque(run, "podsim has no kernel for it");
  const auto is_unknown = [](const GraphValue& input) { return input.pieces.empty(); };
  if (std::any_of(run.inputs.begin(), run.inputs.end(), is_unknown)) return Opaque(run, "");
  Sharing sharing{{{run.cores.empty() ? run.step.device : run.cores[0],
                    std::vector<std::optional<Tile>>(run.inputs.size())}}};
  Shape whole;
  std::vector<std::vector<Piece>> by_share;
  try {
    if (run.cores.size() > 1) {
      Tensors types;
      for (const GraphValue& input : run.inputs) types.push_back(input.Type());
      if (run.op() == "MatMul" || run.op() == "BiasAdd" ||
          run.kernel->kind == TfKernel::Kind::kElementwise)
        whole = run.kernel->apply({types, run.attrs(), types[0].dtype()})[0].shape();
      sharing = ShareOp(trace_, run.op(), run.kernel, run.attrs(), run.inputs, whole, run.cores);
    }
    for (const CoreShare& share : sharing.shares)
      by_share.push_back(Launch(run, share, *run.kernel));
  } catch (const KernelError& error) {
    if (ReasonOf(error.status()) != Reason::kUnsupported) throw;
    return Opaque(run, error.what());
  }
  if (sharing.is_partial) {
    std::vector<Step> members;
    std::vector<Piece> parts;
    for (size_t i = 0; i < by_share.size(); ++i) {
      members.push_back({run.step.name, sharing.shares[i].device});
      parts.push_back(by_share[i][0]);
    }
    parts = trace_.Collective(members, parts, {});
    for (size_t i = 0; i < parts.size(); ++i) by_share[i] = {parts[i]};
  }
  NodeResult result{GraphValues(by_share[0].size(), {.shape = whole})};
  for (size_t i = 0; i < by_share.size(); ++i) {
    for (size_t k = 0; k < by_share[i].size(); ++k)
      result.outputs[k].pieces.emplace_back(by_share[i][k]).tile = sharing.shares[i].output;
    result.ends.push_back(by_share[i].empty() ? static_cast<int>(trace_.ops.size()) - 1
                                              : by_share[i][0].op);
  }
  int gap = -1;
  for (const GraphValue& input : run.inputs) gap = gap < 0 ? input.gap : gap;
  const bool could_have_values =
      most_elements_ == kSaturated && std::all_of(run.inputs.begin(), run.inputs.end(), IsKnown);
  for (GraphValue& output : result.outputs) {
    if (!IsKnown(output))
      output.gap = gap =
          gap < 0 && could_have_values
              ? GapOf(run, "podsim knows its shapes, and has no kernel for its values")
              : gap;
  }
  return result;
}

// An empty `why` passes on the gap of an input.
NodeResult NodeRunner::Opaque(const NodeRun& run, const std::string& why) {
  Step step = run.step;
  std::vector<Piece> pieces;
  Tensors data;
  int gap = -1;
  bool asks_for_values = true;
  for (const GraphValue& input : run.inputs) {
    if (input.pieces.empty()) {
      Extend(step.after, input.after);
    } else {
      pieces.push_back(trace_.Fetch(input, step.device));
      data.push_back(pieces.back().data);
    }
    if (gap < 0) gap = input.gap;
    asks_for_values &= input.gap >= 0 || IsKnown(input);
  }
  if (!why.empty()) gap = GapOf(run, why);
  const NodeAttrs attrs = run.attrs();
  const std::vector<TensorType>& types = run.signature().outputs;
  std::vector<size_t> known;
  Tensors results;
  for (size_t k = 0; k < types.size(); ++k) {
    const std::optional<Shape> shape = Complete(attrs.OutputShape(k));
    if (!shape) continue;
    known.push_back(k);
    results.push_back(
        Blank(types[k].dtype == DType::kUnknown
                  ? attrs.Type("dtype").value_or(data.empty() ? DType::kF32 : data[0].dtype())
                  : types[k].dtype,
              *shape));
  }
  const std::optional<KernelCost> stated = costs_.Find(step.name, run.op(), attrs);
  const bool knows_shapes = data.size() == run.inputs.size() && results.size() == types.size();
  if (!stated && !TakesOnlyItsBytes(run, knows_shapes)) costs_.NoteUncosted(step.name);
  const std::vector<Piece> made =
      trace_.Compute(step, pieces, results, nullptr, stated.value_or(CostOfOp(data, results)));
  trace_.ops.back().type = run.op();
  NodeResult result{{}, {static_cast<int>(trace_.ops.size()) - 1}};
  result.outputs.assign(types.size(), {.after = result.ends, .gap = gap});
  for (size_t i = 0; i < known.size(); ++i)
    result.outputs[known[i]] = {.pieces = {made[i]},
                                .gap = asks_for_values && most_elements_ == kSaturated ? gap : -1};
  return result;
}

}  // namespace podsim
