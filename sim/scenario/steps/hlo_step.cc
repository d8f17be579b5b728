#include "podsim/sim/scenario/steps/hlo_step.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/hlo_module.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/program.h"
#include "podsim/sim/scenario/steps/hlo_arrays.h"
#include "podsim/sim/scenario/steps/mesh_fields.h"
#include "podsim/sim/scenario/steps/step_tensors.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"
#include "podsim/sim/topology/json/topology_fields.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

template <>
struct Table<MeshOptions> {
  static constexpr std::string_view kName = "mesh_to_create";
  static Fields<MeshOptions> Make() { return MeshFields<MeshOptions>(); }
};

namespace {

absl::StatusOr<HloOptions> OptionsOf(const HloInput& input, const StepContext& context) {
  HloOptions options{.trip_counts = {input.trip_counts.begin(), input.trip_counts.end()},
                     .branches = {input.branches.begin(), input.branches.end()},
                     .undo_widening = input.undo_widening,
                     .overlap = input.overlap,
                     .check_memory = input.check_memory,
                     .large_bytes = input.large_bytes,
                     .memory_fraction = input.memory_fraction,
                     .op_costs = input.op_costs,
                     .as_compiled = input.as_compiled,
                     .attention = input.attention.value_or(Attention::kFused)};
  if (const auto* mesh = std::get_if<MeshOptions>(&input.device_order)) {
    PODSIM_ASSIGN_OR_RETURN(DeviceGrid grid, CreateMesh(context.topology, *mesh));
    options.device_order = std::move(grid.device_ids);
  } else {
    options.device_order = std::get<std::vector<int>>(input.device_order);
  }
  return options;
}

absl::Status WriteOutputs(const HloResult& result, const StepContext& context, JsonWriter& out) {
  std::vector<std::optional<Tensor>> with_values;
  for (const std::vector<Tensor>& outputs : result.outputs) {
    std::copy_if(outputs.begin(), outputs.end(), std::back_inserter(with_values),
                 [](const Tensor& output) { return output.has_values(); });
  }
  PODSIM_RETURN_IF_ERROR(CheckValueCount(with_values, context));
  out.Key("outputs").BeginArray();
  for (const std::vector<Tensor>& outputs : result.outputs) {
    out.BeginArray();
    for (size_t i = 0; i < outputs.size(); ++i) {
      out.BeginObject()
          .Member("dtype", result.output_dtypes[i])
          .Member("shape", outputs[i].shape());
      WriteOutputValues(outputs[i], context, out);
      out.EndObject();
    }
    out.EndArray();
  }
  out.EndArray();
  return absl::OkStatus();
}

void WriteArithmetic(const HloResult& result, JsonWriter& out) {
  out.Member("flops", result.flops)
      .Member("utilization_percent", std::round(result.utilization * 1000) / 10);
  out.Member("model_flops", result.model_flops)
      .Member("mfu_percent", std::round(result.mfu * 1000) / 10);
}

void WriteMemory(const HloMemory& memory, std::optional<bool> fits, JsonWriter& out) {
  out.Key("memory")
      .BeginObject()
      .Member("argument_bytes", memory.argument_bytes)
      .Member("output_bytes", memory.output_bytes);
  out.Member("donated_bytes", memory.donated_bytes)
      .Member("temporary_bytes", memory.temporary_bytes)
      .Member("peak_bytes", memory.peak_bytes);
  out.Member("capacity", memory.capacity).Member("fits", fits);
  if (memory.on_chip_bytes > 0)
    out.Member("on_chip_bytes", memory.on_chip_bytes)
        .Member("on_chip_capacity", memory.on_chip_capacity);
  out.Key("largest_buffers").BeginArray();
  for (const HloBuffer& buffer : memory.largest) {
    out.BeginObject()
        .Member("name", buffer.name)
        .Member("type", buffer.type)
        .Member("role", buffer.role)
        .Member("bytes", buffer.bytes);
    out.Member("unpadded_bytes", buffer.unpadded_bytes).Member("source", buffer.source).EndObject();
  }
  out.EndArray().EndObject();
}

void WriteOps(const Topology& topology, const HloResult& result, JsonWriter& out) {
  out.Key("collectives").BeginArray();
  for (const HloCollective& call : result.collectives) {
    out.BeginObject()
        .Member("name", call.name)
        .Member("op", call.op)
        .Member("bytes", call.bytes)
        .Member("group_size", call.group_size);
    out.Member("calls", call.calls)
        .Member("time_ns", ToNanoseconds(call.time))
        .Member("line", call.line)
        .Member("source", call.source);
    if (const std::optional<LinkUse>& alone = call.alone) {
      out.Member("alone_ns", ToNanoseconds(alone->time)).Key("links").BeginObject();
      for (size_t kind = 0; kind < kLinkKindNames.size(); ++kind) {
        const auto used = alone->links.find(static_cast<LinkKind>(kind));
        out.Member(kLinkKindNames[kind], used == alone->links.end() ? 0 : used->second);
      }
      out.EndObject();
      WriteBusiestLink(topology, alone->busiest, alone->time, out);
    }
    out.EndObject();
  }
  out.EndArray().Key("shape_only_ops").BeginArray();
  for (const HloShapeOnlyOp& op : result.shape_only_ops) {
    out.BeginObject()
        .Member("op", op.op)
        .Member("cost", op.cost)
        .Member("count", op.count)
        .Member("line", op.line)
        .EndObject();
  }
  out.EndArray();
}

std::string DescribeRetargeting(const HloOptions& options, const HloResult& result) {
  std::vector<std::string> changes = {"its own fusions"};
  if (result.is_widened && options.undo_widening.value_or(true))
    changes.emplace_back("narrow floats not widened");
  if (result.retargeting->ragged_products > 0)
    changes.push_back(Counted(result.retargeting->ragged_products, "ragged product"));
  if (result.retargeting->reduce_scatters > 0)
    changes.push_back(Counted(result.retargeting->reduce_scatters, "reduce-scatter"));
  if (result.has_synchronous_collectives && options.overlap.value_or(true))
    changes.emplace_back("collectives beside compute");
  return Join(changes);
}

std::vector<std::string> NotesOn(const HloModule& module, const HloInput& input,
                                 const HloOptions& options, const HloResult& result) {
  const HloOptionNames& names = input.option_names;
  std::vector<std::string> notes;
  if (result.memory.is_pooled) {
    notes.push_back(absl::StrFormat(
        "The capacity is JAX's pool, %g%% of the GPU's memory. %s gives another share.",
        100 * options.memory_fraction, ToAbsl(names.memory_fraction)));
  }
  if (module.compiler() != "cpu") return notes;
  if (!result.retargeting) {
    notes.emplace_back(
        "XLA's CPU compiler seems to have made this module, so it is not what an accelerator would "
        "run.");
    return notes;
  }
  notes.push_back(
      Cat("XLA's CPU compiler seems to have made this module. It is timed as the accelerator's "
          "compiler would make it: ",
          DescribeRetargeting(options, result), ". ", names.as_compiled, " takes it as it is."));
  const std::vector<std::string>& attention = result.retargeting->attention;
  if (!attention.empty() && !input.attention) {
    notes.push_back(
        Cat("There are two readings, since the module does not say whether a fused kernel will run "
            "the attention at ",
            attention[0], attention.size() > 1 ? Cat(" and ", attention.size() - 1, " more") : "",
            ". As written it is plain, and keeps its scores in memory. ", names.attention,
            " settles it."));
  }
  return notes;
}

absl::StatusOr<HloResult> RunWithPlainAttention(const HloInput& input, const StepContext& context,
                                                const HloModule& module, HloOptions options) {
  options.attention = Attention::kPlain;
  options.check_memory = false;
  options.compute_outputs = false;
  HloResult result;
  const absl::Status status =
      OnNewCluster(input, context, /*trace_limit=*/0, [&](Cluster& cluster) {
        PODSIM_ASSIGN_OR_RETURN(result, RunHlo(cluster, module, options));
        return absl::OkStatus();
      });
  if (!status.ok()) return WithContext("with plain attention", status);
  return result;
}

// The keys that differ between readings.
void WriteFigures(const Topology& topology, const HloResult& result, std::optional<bool> fits,
                  JsonWriter& out) {
  WriteRunResult(topology, result.run, out);
  WriteBreakdown(result.run, std::ssize(result.device_order), out);
  WriteArithmetic(result, out);
  WriteMemory(result.memory, fits, out);
}

void WriteReadings(const Topology& topology, const HloResult& fused, const HloResult& plain,
                   JsonWriter& out) {
  out.Member("depends_on", "attention").Key("readings").BeginObject();
  out.Key("fused").BeginObject();
  WriteFigures(topology, fused, fused.memory.fits(), out);
  out.EndObject().Key("plain").BeginObject();
  WriteFigures(topology, plain, plain.memory.fits(), out);
  out.EndObject().EndObject();
}

void WriteRanges(const HloResult& one, const HloResult& other, JsonWriter& out) {
  const auto range = [](int64_t a, int64_t b) {
    return std::vector{std::min(a, b), std::max(a, b)};
  };
  out.Member("time_range_ns", range(ToNanoseconds(one.run.time), ToNanoseconds(other.run.time)));
  out.Member("memory_range", range(one.memory.peak_bytes, other.memory.peak_bytes));
}

}  // namespace

double FractionCodec::Read(Json json) {
  if (json.AsDouble() <= 0 || json.AsDouble() > 1)
    json.FailExpecting("a share above 0 and at most 1");
  return json.AsDouble();
}

HloSource Codec<HloSource>::Read(Json json) {
  if (json.is_array()) return podsim::Read<std::vector<std::string>>(json);
  return podsim::Read<std::string>(json);
}

std::string Codec<HloSource>::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema(
      {R"({"type":"string"})", Codec<std::vector<std::string>>::Schema(definitions)});
}

DeviceOrder Codec<DeviceOrder>::Read(Json json) {
  if (json.is_object()) return podsim::Read<MeshOptions>(json);
  if (json.is_array() && json.size() == 0) json.FailExpecting("an id for each device");
  return podsim::Read<std::vector<int>>(json);
}

std::string Codec<DeviceOrder>::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema(
      {Codec<std::vector<int>>::Schema(definitions), Codec<MeshOptions>::Schema(definitions)});
}

absl::Status AnswerHlo(const HloInput& input, const StepContext& context, JsonWriter& out) {
  PODSIM_RETURN_IF_ERROR(RequireKnownKind(context.topology, "the cost of a module"));
  PODSIM_ASSIGN_OR_RETURN(const HloModule module, LoadHloSource(*input.hlo, context));
  PODSIM_ASSIGN_OR_RETURN(HloOptions options, OptionsOf(input, context));
  PODSIM_ASSIGN_OR_RETURN(const HloArrays arrays, HloArrays::Read(input, context, module));
  options.inputs = arrays.inputs();
  return Simulate(input, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(HloResult result, RunHlo(cluster, module, options));
    PODSIM_RETURN_IF_ERROR(arrays.CheckOutputs(input, context, result));
    if (input.unsharded) out.Member("agrees_with_unsharded", true);
    std::optional<HloResult> plain;
    if (!input.attention && result.retargeting && !result.retargeting->attention.empty()) {
      PODSIM_ASSIGN_OR_RETURN(plain, RunWithPlainAttention(input, context, module, options));
    }
    std::optional<bool> fits = result.memory.fits();
    if (plain && plain->memory.fits() != *fits) {
      result.warnings.push_back(
          Cat("it fits in memory only if its attention is ", *fits ? "fused" : "plain"));
      fits.reset();
    }

    PODSIM_RETURN_IF_ERROR(WriteOutputs(result, context, out));
    WriteFigures(context.topology, result, fits, out);
    WriteUncostedOps(result.uncosted_ops, out);
    if (plain) WriteReadings(context.topology, result, *plain, out);
    if (input.range) WriteRanges(result, plain ? *plain : result, out);
    // Too few whole modules have been measured to vouch for what lies between their ops.
    result.run.calibration.overheads = false;
    WriteCalibration(result.run.calibration, out);
    out.Member("compiler", module.compiler()).Member("device_order", result.device_order);
    WriteOps(context.topology, result, out);
    out.Member("notes", NotesOn(module, input, options, result))
        .Member("warnings", result.warnings);
    return absl::OkStatus();
  });
}

}  // namespace podsim
