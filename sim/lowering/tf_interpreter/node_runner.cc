#include "podsim/sim/lowering/tf_interpreter/node_runner.h"

#include <algorithm>
#include <array>

#include "absl/status/statusor.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/tf_interpreter/graph_checks.h"
#include "podsim/sim/lowering/tf_interpreter/list_ops.h"
#include "podsim/sim/lowering/tf_kernels/tf_attr_types.h"
#include "podsim/sim/lowering/tf_kernels/tf_light_ops.h"
#include "podsim/sim/lowering/tf_kernels/tf_shape_rules.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/replication/regions/tpu_expansion.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {
namespace {

void Extend(Numbers& numbers, const Numbers& more) {
  numbers.insert(numbers.end(), more.begin(), more.end());
}

std::optional<Shape> Complete(const std::optional<Shape>& shape) {
  return shape && ValidateShape(*shape).ok() ? shape : std::nullopt;
}

bool IsKnown(const GraphValue& value) {
  if (value.list != nullptr) return true;
  return !value.pieces.empty() &&
         std::all_of(value.pieces.begin(), value.pieces.end(),
                     [](const Piece& piece) { return piece.data.has_values(); });
}

// Such as a resource placeholder without a feed. Its shape is not that of what it holds.
bool IsUnknownResource(const GraphValue& value) {
  return !value.pieces.empty() && value.pieces[0].data.dtype() == DType::kResource;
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

int WhyInputsAreMissing(const NodeRun& run) {
  for (const GraphValue& input : run.inputs) {
    if (input.why_missing >= 0) return input.why_missing;
  }
  return -1;
}

absl::StatusOr<NodeResult> NodeRunner::Run(NodeRun& run) {
  const std::string_view op = run.op();
  if (op == "Const") return Constant(run);
  if (op == "Placeholder") return Placeholder(run);
  if (op == "VarHandleOp" || op == "VariableV2" || op == "Variable") return Variable(run, nullptr);
  if (op == "_TPUCompileMlir") {
    const int compile = compiles_.Region(run.step, run.attrs().Integer("_ops").value_or(1));
    return NodeResult{.ends = {compile}};
  }
  // A ref that enters an ordinary input is read there.
  for (size_t i = 0; i < run.inputs.size(); ++i) {
    const TensorType type = run.signature().inputs[i];
    const bool takes_handle =
        type.is_ref || type.dtype == DType::kResource || type.dtype == DType::kUnknown;
    if (!run.inputs[i].is_variable() || takes_handle) continue;
    PODSIM_ASSIGN_OR_RETURN(run.inputs[i], Read(run.inputs[i], run.step));
  }
  const bool reshards = op == "XlaSharding" && run.cores.size() > 1 &&
                        !run.inputs.at(0).pieces.empty() && ShardingAttr(run.attrs());
  if (reshards) return Reshard(run);
  PODSIM_RETURN_IF_ERROR(
      RunCheck(run, trace_.missing_values, /*is_shape_only=*/most_elements_ != kSaturated));
  if (run.kernel != nullptr) PODSIM_RETURN_IF_ERROR(CheckAttrTypes(run.graph(), run.node));
  if (OnlyPasses(op)) return Pass(run);
  const bool is_assignment = op == "AssignVariableOp";
  if (IsListOp(run) && !is_assignment) return RunOnLists(run);
  if (std::ranges::any_of(run.inputs, &GraphValue::is_variable)) return RunOnVariables(run);
  return RunKernel(run);
}

// One that is fed never runs.
absl::StatusOr<NodeResult> NodeRunner::Placeholder(const NodeRun& run) {
  const std::optional<Shape> shape = Complete(run.attrs().Integers("shape"));
  const bool is_resource = run.signature().outputs.at(0).dtype == DType::kResource;
  if (is_resource && !options_.shape_only)
    return Refuse(Reason::kInvalidTensor, "it needs a feed, which is its variable's first value");
  if (!options_.shape_only || !shape)
    return Refuse(Reason::kInvalidTensor, "it needs a feed",
                  shape ? ", or the run needs \"shape_only\": true" : "");
  PODSIM_ASSIGN_OR_RETURN(const Tensor blank,
                          Tensor::ShapeOnly(run.signature().outputs.at(0).dtype, *shape));
  return Source(run, blank);
}

NodeResult NodeRunner::Source(const NodeRun& run, const Tensor& data) {
  NodeResult result{{GraphValue()}};
  for (const int device : run.cores.empty() ? std::vector{run.step.device} : run.cores) {
    Piece piece = trace_.Source({run.step.name, device, run.step.after}, data);
    result.ends.push_back(piece.op);
    result.outputs[0].pieces.push_back(std::move(piece));
  }
  return result;
}

absl::StatusOr<NodeResult> NodeRunner::Constant(const NodeRun& run) {
  const TensorLiteral* literal = run.attrs().Literal("value");
  if (literal == nullptr) return Refuse(Reason::kInvalidTensor, "it needs a tensor as its value");
  PODSIM_ASSIGN_OR_RETURN(const Tensor blank, Tensor::ShapeOnly(literal->dtype, literal->shape));
  const bool has_values = IsStandard(literal->dtype) && blank.element_count() <= most_elements_;
  const auto [entry, is_new] = constants_.try_emplace(literal, blank);
  if (is_new && has_values) {
    const uint64_t seed = Mix(options_.seed, run.graph().name(run.node));
    PODSIM_ASSIGN_OR_RETURN(entry->second, literal->Materialize(seed));
  }
  NodeResult result = Source(run, entry->second);
  if (!IsStandard(literal->dtype))
    result.outputs[0].why_missing = NoteMissing(
        run, Cat("in a graph podsim holds no values of dtype ", NameOf(literal->dtype)));
  return result;
}

GraphValue NodeRunner::Forward(GraphValue value, const Step& step) {
  Step passed = step;
  Extend(passed.after, OpsOf(value));
  value.after = {trace_.Mark(passed)};
  return value;
}

absl::Status NodeRunner::ChargeStatedCost(const NodeRun& run) {
  PODSIM_ASSIGN_OR_RETURN(const std::optional<KernelCost> stated,
                          costs_.Find(run.step.name, run.op(), run.attrs()));
  trace_.ops.back().cost = TraceCost(stated);
  trace_.ops.back().type = run.op();
  return absl::OkStatus();
}

absl::StatusOr<NodeResult> NodeRunner::Pass(const NodeRun& run) {
  NodeResult result{run.inputs};
  Step step = run.step;
  for (GraphValue& value : result.outputs) {
    // Among several cores, a tensor stays as it is until an op needs some part of it.
    if (!value.pieces.empty() && run.cores.size() <= 1) {
      PODSIM_ASSIGN_OR_RETURN(Piece piece, trace_.Fetch(value, step.device));
      value = {.pieces = {std::move(piece)}, .why_missing = value.why_missing};
    }
    Extend(step.after, OpsOf(value));
  }
  result.ends = {trace_.Mark(step)};
  PODSIM_RETURN_IF_ERROR(ChargeStatedCost(run));
  if (run.op() == "Assert") result.outputs.clear();
  for (GraphValue& value : result.outputs) {
    const bool is_here =
        value.pieces.size() == 1 && trace_.DeviceOf(value.pieces[0]) == step.device;
    value.after = is_here ? Numbers() : result.ends;
    if (is_here) value.pieces[0].op = result.ends[0];
  }
  return result;
}

absl::StatusOr<NodeResult> NodeRunner::Reshard(const NodeRun& run) {
  const GraphValue& input = run.inputs[0];
  NodeResult result{{GraphValue{.shape = input.Type().shape(), .why_missing = input.why_missing}}};
  PODSIM_ASSIGN_OR_RETURN(const Tiles tiles,
                          TilesOverCores(*ShardingAttr(run.attrs()), result.outputs[0].shape,
                                         static_cast<int>(run.cores.size())));
  for (size_t core = 0; core < tiles.size(); ++core) {
    if (!tiles[core]) continue;
    PODSIM_ASSIGN_OR_RETURN(Piece piece, trace_.Fetch(input, run.cores[core], tiles[core]));
    Step step{run.step.name, run.cores[core], run.step.after};
    step.after.push_back(piece.op);
    piece.op = trace_.Mark(step);
    result.ends.push_back(piece.op);
    piece.tile = tiles[core];
    result.outputs[0].pieces.push_back(std::move(piece));
  }
  return result;
}

int NodeRunner::NoteMissing(const NodeRun& run, const std::string& why) {
  trace_.missing_values.push_back({run.step.name, std::string(run.op()), why});
  return static_cast<int>(trace_.missing_values.size()) - 1;
}

void NodeRunner::NoteUnknownShape(const NodeRun& run, DType dtype) {
  // A handle is too small to matter.
  if (dtype == DType::kResource || dtype == DType::kVariant || dtype == DType::kString) return;
  if (trace_.unknown_shapes == 0)
    trace_.first_unknown_shape = Cat(Quoted(run.step.name), " (", run.op(), ")");
  ++trace_.unknown_shapes;
}

bool NodeRunner::DrawsWithXla(const NodeRun& run) const {
  return run.kernel->kind == TfKernel::Kind::kRandom &&
         (run.is_compiled || run.cluster >= 0 || compiles_.CompilesEveryOp(run.step.device));
}

absl::StatusOr<std::vector<Piece>> NodeRunner::Launch(const NodeRun& run, const CoreShare& share) {
  const TfKernel& kernel = *run.kernel;
  std::vector<Piece> pieces;
  Tensors data;
  for (size_t i = 0; i < run.inputs.size(); ++i) {
    PODSIM_ASSIGN_OR_RETURN(Piece piece,
                            trace_.Fetch(run.inputs[i], share.device, share.inputs[i]));
    data.push_back(piece.data);
    pieces.push_back(std::move(piece));
  }
  constexpr int64_t kNoValues = -1;
  const std::vector<TensorType>& types = run.signature().outputs;
  const TfOp op{data, run.attrs(), types.empty() ? DType::kUnknown : types[0].dtype, types.size(),
                DrawsWithXla(run) ? kNoValues : most_elements_};
  PODSIM_ASSIGN_OR_RETURN(const Tensors results, kernel.Run(op));
  PODSIM_ASSIGN_OR_RETURN(std::optional<KernelCost> cost,
                          costs_.Find(run.step.name, run.op(), op.attrs));
  if (!cost && kernel.kind != TfKernel::Kind::kFree) {
    cost = CostOfOp(data, results, op.flops);
    cost->bytes = op.bytes.value_or(cost->bytes);
    if (op.shape) cost->shape = op.shape;
  }
  Step step = run.step;
  step.device = share.device;
  if (run.cluster >= 0) compiles_.InCluster(run.cluster, run.instance, data, step, cost);
  if (run.cluster < 0 && run.cores.empty()) compiles_.OnDemand(run.op(), data, step, cost);
  const auto again = [&kernel, attrs = op.attrs, dtype = op.dtype, count = op.outputs,
                      most = op.most_elements](const Tensors& in) {
    return kernel.apply({in, attrs, dtype, count, most});
  };
  const ValueFunction apply = AllHaveValues(data) ? ValueFunction(again) : nullptr;
  std::vector<Piece> made = trace_.Compute(step, pieces, results, apply, cost);
  trace_.ops.back().type = run.op();
  return made;
}

absl::StatusOr<NodeRunner::Launches> NodeRunner::LaunchOnCores(const NodeRun& run) {
  Launches launches;
  if (run.cores.size() <= 1) {
    const int device = run.cores.empty() ? run.step.device : run.cores[0];
    launches.sharing.shares.push_back(
        {device, std::vector<std::optional<Tile>>(run.inputs.size())});
  } else {
    const bool follows_tiles = run.op() == "MatMul" || run.op() == "BiasAdd" ||
                               run.kernel->kind == TfKernel::Kind::kElementwise;
    if (follows_tiles) {
      Tensors types;
      for (const GraphValue& input : run.inputs) types.push_back(input.Type());
      PODSIM_ASSIGN_OR_RETURN(const Tensors results,
                              run.kernel->Run({types, run.attrs(), types[0].dtype()}));
      launches.whole = results[0].shape();
    }
    launches.sharing =
        ShareOp(trace_, run.op(), run.kernel, run.attrs(), run.inputs, launches.whole, run.cores);
  }
  for (const CoreShare& share : launches.sharing.shares) {
    PODSIM_ASSIGN_OR_RETURN(std::vector<Piece> pieces, Launch(run, share));
    launches.by_share.push_back(std::move(pieces));
  }
  return launches;
}

// An output without values takes the reason of an input, or else the kernel itself is the reason.
void NodeRunner::ExplainMissingValues(const NodeRun& run, GraphValues& outputs) {
  int why_missing = WhyInputsAreMissing(run);
  const char* why = DrawsWithXla(run) ? "XLA compiles it, and podsim does not draw XLA's numbers"
                                      : "podsim knows its shapes, and has no kernel for its values";
  const bool could_have_values =
      most_elements_ == kSaturated && std::ranges::all_of(run.inputs, IsKnown);
  for (GraphValue& output : outputs) {
    if (IsKnown(output)) continue;
    if (why_missing < 0 && could_have_values) why_missing = NoteMissing(run, why);
    output.why_missing = why_missing;
  }
}

// Runs the kernel on each core that has a share, sums the cores' results if they are partial, and
// gathers the pieces by output. A kernel that cannot tell its shapes leaves the op opaque.
absl::StatusOr<NodeResult> NodeRunner::RunKernel(NodeRun& run) {
  const bool works_on_variables = run.kernel != nullptr || run.op() == "ReadVariableOp";
  if (works_on_variables && std::ranges::any_of(run.inputs, IsUnknownResource))
    return Opaque(run, "its handle is of no variable that podsim knows, or that has a feed");
  if (run.kernel == nullptr) return Opaque(run, "podsim has no kernel for it");
  const auto is_unknown = [](const GraphValue& input) { return input.pieces.empty(); };
  if (std::ranges::any_of(run.inputs, is_unknown)) return Opaque(run, "");
  absl::StatusOr<Launches> launches = LaunchOnCores(run);
  if (!launches.ok()) {
    if (ReasonOf(launches.status()) != Reason::kUnsupported) return launches.status();
    return Opaque(run, std::string(launches.status().message()));
  }
  const std::vector<CoreShare>& shares = launches->sharing.shares;
  std::vector<std::vector<Piece>>& by_share = launches->by_share;

  if (launches->sharing.is_partial) {
    std::vector<Step> members;
    std::vector<Piece> parts;
    for (size_t i = 0; i < by_share.size(); ++i) {
      members.push_back({run.step.name, shares[i].device});
      parts.push_back(by_share[i][0]);
    }
    PODSIM_ASSIGN_OR_RETURN(const std::vector<Piece> sums, trace_.Collective(members, parts, {}));
    for (size_t i = 0; i < sums.size(); ++i) by_share[i] = {sums[i]};
  }

  const int last_op = static_cast<int>(trace_.ops.size()) - 1;
  NodeResult result{GraphValues(by_share[0].size(), {.shape = launches->whole})};
  for (size_t i = 0; i < by_share.size(); ++i) {
    for (size_t k = 0; k < by_share[i].size(); ++k) {
      by_share[i][k].tile = shares[i].output;
      result.outputs[k].pieces.push_back(by_share[i][k]);
    }
    result.ends.push_back(by_share[i].empty() ? last_op : by_share[i][0].op);
  }
  ExplainMissingValues(run, result.outputs);
  return result;
}

absl::StatusOr<NodeResult> NodeRunner::RunOnLists(NodeRun& run) {
  for (const GraphValue& input : run.inputs) Extend(run.step.after, OpsOf(input));
  absl::StatusOr<ListOpResult> done = RunListOp(run, *this);
  if (!done.ok()) {
    if (ReasonOf(done.status()) != Reason::kUnsupported) return done.status();
    return Opaque(run, WhyInputsAreMissing(run) >= 0 ? "" : std::string(done.status().message()));
  }
  Step end = run.step;
  Extend(end.after, done->kernels);
  for (const GraphValue& output : done->outputs) Extend(end.after, OpsOf(output));
  NodeResult result{std::move(done->outputs), {trace_.Mark(end)}};
  for (GraphValue& output : result.outputs) output.after = result.ends;
  if (done->kernels.empty()) PODSIM_RETURN_IF_ERROR(ChargeStatedCost(run));
  return result;
}

// An op that podsim cannot compute. It takes its inputs, and its results have the shapes that its
// attrs state or a rule gives, if any. An empty `why` passes on the reason of an input.
absl::StatusOr<NodeResult> NodeRunner::Opaque(const NodeRun& run, const std::string& why) {
  Step step = run.step;
  std::vector<Piece> pieces;
  Tensors data;
  std::vector<std::optional<Tensor>> operands;
  bool asks_for_values = true;
  for (const GraphValue& input : run.inputs) {
    operands.emplace_back();
    if (input.pieces.empty()) {
      Extend(step.after, input.after);
    } else {
      PODSIM_ASSIGN_OR_RETURN(Piece piece, trace_.Fetch(input, step.device));
      operands.back() = piece.data;
      data.push_back(piece.data);
      pieces.push_back(std::move(piece));
    }
    asks_for_values &= input.why_missing >= 0 || IsKnown(input);
  }
  const int why_missing = why.empty() ? WhyInputsAreMissing(run) : NoteMissing(run, why);
  const NodeAttrs attrs = run.attrs();
  const std::vector<TensorType>& types = run.signature().outputs;
  std::vector<size_t> known;
  Tensors results;
  for (size_t k = 0; k < types.size(); ++k) {
    const std::optional<Shape> shape = InferOutputShape(run.op(), attrs, operands, k);
    if (!shape) {
      NoteUnknownShape(run, types[k].dtype);
      continue;
    }
    known.push_back(k);
    const DType inherited = data.empty() ? DType::kF32 : data[0].dtype();
    const DType dtype = types[k].dtype != DType::kUnknown ? types[k].dtype
                                                          : attrs.Type("dtype").value_or(inherited);
    PODSIM_ASSIGN_OR_RETURN(Tensor blank, Tensor::ShapeOnly(dtype, *shape));
    results.push_back(std::move(blank));
  }
  PODSIM_ASSIGN_OR_RETURN(const std::optional<KernelCost> stated,
                          costs_.Find(step.name, run.op(), attrs));
  const bool knows_shapes = data.size() == run.inputs.size() && results.size() == types.size();
  if (!stated && !TakesOnlyItsBytes(run, knows_shapes)) costs_.NoteUncosted(step.name);
  const std::vector<Piece> made =
      trace_.Compute(step, pieces, results, nullptr, stated.value_or(CostOfOp(data, results)));
  trace_.ops.back().type = run.op();
  NodeResult result{{}, {static_cast<int>(trace_.ops.size()) - 1}};
  result.outputs.assign(types.size(), {.after = result.ends, .why_missing = why_missing});
  for (size_t i = 0; i < known.size(); ++i)
    result.outputs[known[i]] = {
        .pieces = {made[i]},
        .why_missing = asks_for_values && most_elements_ == kSaturated ? why_missing : -1};
  return result;
}

}  // namespace podsim
