// collective, reshard and run: the steps that take virtual time.

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/engine/json/fault_json.h"
#include "podsim/sim/lowering/json/program_json.h"
#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/collective.h"
#include "podsim/sim/runtime/json/collective_json.h"
#include "podsim/sim/runtime/reshard.h"
#include "podsim/sim/scenario/display/running_display.h"
#include "podsim/sim/scenario/steps/graph_step.h"
#include "podsim/sim/scenario/steps/hlo_step.h"
#include "podsim/sim/scenario/steps/sharded_input.h"
#include "podsim/sim/scenario/steps/simulated_step.h"
#include "podsim/sim/scenario/steps/step_tensors.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"
#include "podsim/sim/topology/json/topology_fields.h"

namespace podsim {
namespace {

struct CollectiveInput : SimulationInput, CollectiveSpec {
  absl::StatusOr<DeviceGroups> groups = DeviceGroups();
  std::optional<std::vector<TensorLiteral>> inputs;
  int64_t bytes = 0;
  std::vector<std::vector<int64_t>> sizes;

  void Require(Json step) const {
    RequireOneOf(step, sizes.empty() ? "inputs" : "sizes", "bytes");
    RequireKeysOf(*this, step);
  }
};

struct ReshardInput : SimulationInput, ShardedInput {
  std::optional<DType> dtype;
  ShardingInput from;
  ShardingInput to;

  static void Require(Json step) {
    ShardedInput::Require(step);
    RequireOneOf(step, "dtype", "tensor");
  }
};

struct RunInput : HloInput, GraphInput {
  std::optional<Json> programs;
  std::optional<Ordering> ordering;

  void Require(Json step) const {
    if (programs || hlo) RequireOneOf(step, "programs", "hlo");
    if (programs && programs->size() == 0)
      programs->Fail("no device has a program, so the run checks nothing");
    if (ordering && !programs) step["ordering"].Fail("this key goes with 'programs'");
    if (programs && !op_costs.empty()) step["op_costs"].Fail("this key is for HLO or a graph");
    if (inputs && (global_inputs || unsharded))
      step["inputs"].Fail("give each device's 'inputs', or else 'global_inputs' or 'unsharded'");
    if (!input_shardings.empty() && !global_inputs && !unsharded)
      step["input_shardings"].Fail("this key goes with 'global_inputs'");
    if (!output_shardings.empty() && !unsharded)
      step["output_shardings"].Fail("this key goes with 'unsharded'");
    for (const AnyField& field : HloFields<RunInput>()) {
      if (const std::optional<Json> key = step.Find(field.key); key && !hlo)
        key->Fail("this key goes with 'hlo'");
    }
    for (const AnyField& field : GraphFields<RunInput>()) {
      if (const std::optional<Json> key = step.Find(field.key); key && (hlo || programs))
        key->Fail("this key is for a run of the graph");
    }
  }
};

absl::StatusOr<CollectiveRequest> MakeRequest(const CollectiveInput& input,
                                              const StepContext& context) {
  PODSIM_RETURN_IF_ERROR(input.groups.status());
  CollectiveRequest request{input, *input.groups, {}, input.bytes, input.sizes};
  if (!input.inputs) return request;
  if (input.inputs->empty()) return Refuse(Reason::kInvalidCollective, "there are no inputs");
  std::vector<const TensorLiteral*> literals;
  for (const TensorLiteral& literal : *input.inputs) literals.push_back(&literal);
  PODSIM_ASSIGN_OR_RETURN(
      request.inputs, MaterializeAll(literals, context, [](size_t i) { return Cat("input ", i); }));
  return request;
}

absl::Status WriteOutputs(const std::vector<std::optional<Tensor>>& outputs,
                          const StepContext& context, JsonWriter& out) {
  PODSIM_RETURN_IF_ERROR(CheckValueCount(outputs, context));
  out.Key("outputs").BeginArray();
  for (const std::optional<Tensor>& output : outputs) {
    if (output) {
      WriteOutput(*output, context, out);
    } else {
      out.Null();
    }
  }
  out.EndArray();
  return absl::OkStatus();
}

absl::Status AnswerCollective(const CollectiveInput& input, const StepContext& context,
                              JsonWriter& out) {
  if (!input.inputs) PODSIM_RETURN_IF_ERROR(RequireKnownFabric(context.topology));
  PODSIM_ASSIGN_OR_RETURN(const CollectiveRequest request, MakeRequest(input, context));
  return Simulate(input, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const CollectiveResult result,
                            context.backend->collective(cluster, request));
    if (input.inputs) PODSIM_RETURN_IF_ERROR(WriteOutputs(result.outputs, context, out));
    out.Member("time_ns", ToNanoseconds(result.time)).Member("algorithm", result.algorithm);
    out.Member("calibrated",
               input.sizes.empty() && IsCalibrated(context.topology, input, request.groups));
    out.Member("bus_bandwidth", SaturatingRound(result.bus_bandwidth));
    WriteBusiestLink(context.topology, cluster.busiest_link(), result.time, out);
    return absl::OkStatus();
  });
}

absl::Status AnswerReshard(const ReshardInput& input, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const Tensor tensor,
                          input.MakeTensor(input.dtype.value_or(DType::kU8), context));
  const absl::StatusOr<Tiles> from = input.TilesOf(input.from, tensor.shape(), context.topology);
  const absl::StatusOr<Tiles> to = input.TilesOf(input.to, tensor.shape(), context.topology);
  if (!from.ok()) return WithContext("from", from.status());
  if (!to.ok()) return WithContext("to", to.status());
  return Simulate(input, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const ReshardResult result,
                            context.backend->reshard(cluster, tensor, *from, *to));
    PODSIM_RETURN_IF_ERROR(WriteTiles(*to, result.pieces, context, out));
    out.Member("bytes_moved", result.bytes_moved).Member("time_ns", ToNanoseconds(result.time));
    WriteBusiestLink(context.topology, cluster.busiest_link(), result.time, out);
    // Only collectives have been compared with measurements.
    out.Member("calibrated", false);
    return absl::OkStatus();
  });
}

absl::Status AnswerRun(const RunInput& input, const StepContext& context, JsonWriter& out) {
  if (!input.programs && !input.hlo) return AnswerGraph(input, input, context, out);
  if (input.hlo) return AnswerHlo(input, context, out);
  std::optional<Program>& program = context.effects->program;
  if (!program) {
    PODSIM_ASSIGN_OR_RETURN(program,
                            ReadPrograms(*input.programs, context.topology, input.ordering));
  }
  return Simulate(input, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const RunResult result, Execute(cluster, *program));
    if (context.effects->wants_figures) WriteRunResult(context.topology, result, out);
    WriteCalibration(result.calibration, out);
    out.Member("warnings", result.warnings);
    return absl::OkStatus();
  });
}

}  // namespace

template <>
struct Table<CollectiveInput> {
  static Fields<CollectiveInput> Make() {
    using I = CollectiveInput;
    return CollectiveFields<I>() + SimulationFields<I>() +
           Fields<I>{
               Optional<&I::groups>("groups", "Lists of ids, XLA's text, or a mesh and axes."),
               Optional<&I::inputs>("inputs", "A tensor for each device."),
               Optional<&I::bytes, BytesCodec>("bytes", "In place of inputs: nccl-tests' size."),
               Optional<&I::sizes, ListCodec<std::vector<int64_t>, PeerSizesCodec>>(
                   "sizes",
                   "Of an uneven all_to_all, as [device][member]: bytes, or with inputs slices.")};
  }
};

template <>
struct Table<ReshardInput> {
  static Fields<ReshardInput> Make() {
    using I = ReshardInput;
    return ShardedFields<I>() + SimulationFields<I>() +
           Fields<I>{Optional<&I::dtype>("dtype", "Goes with 'shape'."),
                     Required<&I::from>("from", "The sharding that it has."),
                     Required<&I::to>("to", "The sharding that it gets.")};
  }
};

template <>
struct Table<RunInput> {
  static Fields<RunInput> Make() {
    Fields<RunInput> fields = {
        Optional<&RunInput::programs, ProgramsCodec>("programs",
                                                     R"(For "0", "1-7" or "*": its ops.)"),
        Optional<&RunInput::ordering, EnumCodec<Ordering, kOrderingNames>>(
            "ordering",
            "Whether a communicator's async calls keep their order. Default: the topology's."),
        Optional<&RunInput::jitter, JitterCodec>(
            "jitter", "With a seed, compute takes up to this share longer."),
        Optional<&RunInput::op_costs>(
            "op_costs", "For HLO and graphs: an op's name or kind, and what one call costs.")};

    return fields + GraphFields<RunInput>() + HloFields<RunInput>() + SimulationFields<RunInput>();
  }
};

std::vector<StepKind> RunningSteps() {
  return {MakeStep<CollectiveInput, AnswerCollective>("collective", "Runs one collective.",
                                                      DisplayCollective),
          MakeStep<ReshardInput, AnswerReshard>("reshard", "Moves a tensor between shardings.",
                                                DisplayReshard),
          MakeStep<RunInput, AnswerRun>(
              "run", "Runs the graph, an HLO module, or a program on each device.", DisplayRun)};
}

}  // namespace podsim
