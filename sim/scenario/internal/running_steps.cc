// collective, reshard and run: the steps that take virtual time.
#include "absl/strings/str_format.h"

#include "podsim/sim/base/internal/arithmetic.h"
#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/random.h"
#include "podsim/sim/engine/internal/fault_json.h"
#include "podsim/sim/lowering/internal/program_json.h"
#include "podsim/sim/runtime/collective.h"
#include "podsim/sim/runtime/internal/collective_json.h"
#include "podsim/sim/runtime/reshard.h"
#include "podsim/sim/scenario/internal/running_display.h"
#include "podsim/sim/scenario/internal/sharded_input.h"

namespace podsim {
namespace {

struct SimulationInput {
  std::vector<Fault> faults;
  bool fast_paths = true;
};

struct CollectiveInput : SimulationInput, CollectiveSpec {
  absl::StatusOr<DeviceGroups> groups = DeviceGroups();
  std::optional<std::vector<TensorLiteral>> inputs;
  int64_t bytes = 0;

  void Require(Json step) const {
    RequireOneOf(step, "inputs", "bytes");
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

struct RunInput : SimulationInput {
  std::optional<Json> programs;
  double jitter = 0;
  // Any key of a run of a graph or of HLO. The step is refused before their values could matter.
  std::optional<Json> other_kind;
};

struct JitterCodec : Codec<double> {
  static double Read(Json json) {
    if (json.AsDouble() < 0 || json.AsDouble() > 100) json.FailExpecting("a share from 0 to 100");
    return json.AsDouble();
  }
};

template <typename Struct>
Fields<Struct> SimulationFields() {
  return {Optional<&SimulationInput::faults>("faults", "For this step, besides the scenario's."),
          Optional<&SimulationInput::fast_paths>(
              "fast_paths", "Off, every transfer and turn is simulated. The answer is the same.")};
}

// Gives `action` a new cluster with the faults, and writes what every such step answers.
template <typename Action>
absl::Status Simulate(const SimulationInput& input, double jitter, const StepContext& context,
                      JsonWriter& out, const Action& action) {
  if (context.devices == nullptr) {
    return Refuse(Reason::kUnsupported, "this step needs devices: set ScenarioOptions::devices");
  }
  Cluster cluster(context.topology, *context.devices,
                  {context.seed, jitter, input.fast_paths, context.effects->wants_trace});
  for (const auto* faults : {&context.faults, &input.faults}) {
    for (const Fault& fault : *faults) PODSIM_RETURN_IF_ERROR(cluster.Inject(fault));
  }
  const absl::Status status = action(cluster);
  context.effects->own_faults = input.faults;
  context.effects->faults_fired = cluster.FaultsFired();
  if (context.effects->wants_trace)
    context.effects->trace = ToChromeTrace(cluster.trace(), context.topology);
  out.Member("trace_hash", absl::StrFormat("%016x", cluster.trace_hash()));
  return status;
}

void WriteBusiestLink(const Cluster& cluster, Duration time, JsonWriter& out) {
  const std::optional<BusiestLink> link = cluster.busiest_link();
  out.Key("busiest_link");
  if (!link) {
    out.Null();
    return;
  }
  const Topology& topology = cluster.topology();
  const auto name = [&](int node) {
    return node < topology.device_count() ? topology.full_name(node) : topology.NodeName(node);
  };
  const double possible = link->bandwidth * std::chrono::duration<double>(time).count();
  out.BeginObject()
      .Member("from", name(link->from))
      .Member("to", name(link->to))
      .Member("bytes", link->bytes);
  out.Member("busy_percent",
             SaturatingRound(std::min(100.0, 100 * static_cast<double>(link->bytes) / possible)));
  out.EndObject();
}

absl::StatusOr<CollectiveRequest> MakeRequest(const CollectiveInput& input, uint64_t seed) {
  PODSIM_RETURN_IF_ERROR(input.groups.status());
  CollectiveRequest request{input, *input.groups, {}, input.bytes};
  if (!input.inputs) return request;
  if (input.inputs->empty()) return Refuse(Reason::kInvalidCollective, "there are no inputs");
  int64_t bytes = 0;
  for (const TensorLiteral& literal : *input.inputs)
    bytes = SaturatingAdd(bytes, literal.ValueBytes());
  if (bytes > limits::kValueBytes) {
    return Refuse(Reason::kLimitExceeded, "the inputs' values pass the limit of ",
                  FormatBytes(limits::kValueBytes),
                  " of real memory\n  Leave out the values: a shape alone can have any size.");
  }
  for (const TensorLiteral& literal : *input.inputs) {
    const size_t position = request.inputs.size();
    const absl::StatusOr<Tensor> tensor = literal.Materialize(Mix(seed, position));
    if (!tensor.ok()) return WithContext(Cat("input ", position), tensor.status());
    request.inputs.push_back(*tensor);
  }
  return request;
}

absl::Status WriteOutputs(const std::vector<std::optional<Tensor>>& outputs, JsonWriter& out) {
  PODSIM_RETURN_IF_ERROR(CheckValueCount(outputs));
  out.Key("outputs").BeginArray();
  for (const std::optional<Tensor>& output : outputs)
    output ? WriteTensor(*output, out) : void(out.Null());
  out.EndArray();
  return absl::OkStatus();
}

absl::Status AnswerCollective(const CollectiveInput& input, const StepContext& context,
                              JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const CollectiveRequest request, MakeRequest(input, context.seed));
  return Simulate(input, 0, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const CollectiveResult result, RunCollective(cluster, request));
    if (input.inputs) PODSIM_RETURN_IF_ERROR(WriteOutputs(result.outputs, out));
    out.Member("time_ns", ToNanoseconds(result.time)).Member("algorithm", result.algorithm);
    out.Member("calibrated",
               context.topology.IsCalibrated() && input.algorithm == Algorithm::kAuto);
    WriteBusiestLink(cluster, result.time,
                     out.Member("bus_bandwidth", SaturatingRound(result.bus_bandwidth)));
    return absl::OkStatus();
  });
}

absl::Status AnswerReshard(const ReshardInput& input, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const Tensor tensor,
                          input.MakeTensor(input.dtype.value_or(DType::kU8), context.seed));
  const absl::StatusOr<Tiles> from = input.TilesOf(input.from, tensor.shape(), context.topology);
  const absl::StatusOr<Tiles> to = input.TilesOf(input.to, tensor.shape(), context.topology);
  if (!from.ok() || !to.ok())
    return from.ok() ? WithContext("to", to.status()) : WithContext("from", from.status());
  return Simulate(input, 0, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const ReshardResult result, Reshard(cluster, tensor, *from, *to));
    PODSIM_RETURN_IF_ERROR(WriteTiles(*to, result.pieces, out));
    out.Member("bytes_moved", result.bytes_moved).Member("time_ns", ToNanoseconds(result.time));
    WriteBusiestLink(cluster, result.time, out);
    // Only collectives have been compared with measurements.
    out.Member("calibrated", false);
    return absl::OkStatus();
  });
}

absl::Status AnswerRun(const RunInput& input, const StepContext& context, JsonWriter& out) {
  if (!input.programs || input.other_kind) {
    return Refuse(Reason::kUnsupported, "podsim cannot run a graph or HLO yet, only \"programs\"");
  }
  PODSIM_ASSIGN_OR_RETURN(const Program program, ReadPrograms(*input.programs, context.topology));
  return Simulate(input, input.jitter, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const RunResult result, Execute(cluster, program));
    const auto by_device = [&](const char* key, const auto& figure) {
      out.Key(key).BeginObject();
      for (const DeviceUsage& usage : result.devices)
        out.Member(context.topology.full_name(usage.device), figure(usage));
      out.EndObject();
    };
    int64_t most = 0;
    for (const DeviceUsage& usage : result.devices) most = std::max(most, usage.peak_memory);
    out.Member("time_ns", ToNanoseconds(result.time))
        .Member("max_memory", most)
        .Member("calibrated", context.topology.IsCalibrated());
    by_device("peak_memory", [](const DeviceUsage& usage) { return usage.peak_memory; });
    by_device("wait_ns", [](const DeviceUsage& usage) { return ToNanoseconds(usage.waiting); });
    by_device("transfer_ns",
              [](const DeviceUsage& usage) { return ToNanoseconds(usage.transferring); });
    by_device("compute_ns",
              [](const DeviceUsage& usage) { return ToNanoseconds(usage.computing); });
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
               Optional<&I::bytes, BytesCodec>("bytes", "In place of inputs: nccl-tests' size.")};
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
        Optional<&RunInput::jitter, JitterCodec>(
            "jitter", "With a seed, compute takes up to this share longer.")};
    for (const char* key :
         {"feeds", "fetch", "hlo", "inputs", "soft_placement", "default_device"}) {
      fields.push_back(Optional<&RunInput::other_kind>(key, "For a run of a graph or of HLO."));
    }
    return fields + SimulationFields<RunInput>();
  }
};

std::vector<StepKind> RunningSteps() {
  return {MakeStep<CollectiveInput, AnswerCollective>("collective", "Runs one collective.",
                                                      DisplayCollective),
          MakeStep<ReshardInput, AnswerReshard>("reshard", "Moves a tensor between shardings.",
                                                DisplayReshard),
          MakeStep<RunInput, AnswerRun>("run", "Runs a program on each device.", DisplayRun)};
}

}  // namespace podsim
