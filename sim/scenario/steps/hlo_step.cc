#include "podsim/sim/scenario/steps/hlo_step.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/hlo_file.h"
#include "podsim/sim/hlo/hlo_module.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/program.h"
#include "podsim/sim/scenario/steps/mesh_fields.h"
#include "podsim/sim/scenario/steps/sharded_input.h"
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
                     .op_costs = input.op_costs};
  if (const auto* mesh = std::get_if<MeshOptions>(&input.device_order)) {
    PODSIM_ASSIGN_OR_RETURN(DeviceGrid grid, CreateMesh(context.topology, *mesh));
    options.device_order = std::move(grid.device_ids);
  } else {
    options.device_order = std::get<std::vector<int>>(input.device_order);
  }
  if (!input.inputs) return options;
  std::vector<const TensorLiteral*> literals;
  std::vector<std::pair<size_t, size_t>> places;
  for (size_t device = 0; device < input.inputs->size(); ++device) {
    for (size_t i = 0; i < (*input.inputs)[device].size(); ++i) {
      literals.push_back(&(*input.inputs)[device][i]);
      places.emplace_back(device, i);
    }
  }
  PODSIM_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                          MaterializeAll(literals, context.seed, [&](size_t i) {
                            return Cat("inputs[", places[i].first, "][", places[i].second, "]");
                          }));
  options.inputs.emplace(input.inputs->size());
  for (size_t i = 0; i < tensors.size(); ++i)
    (*options.inputs)[places[i].first].push_back(tensors[i]);
  return options;
}

absl::Status WriteOutputs(const HloResult& result, JsonWriter& out) {
  std::vector<std::optional<Tensor>> with_values;
  for (const std::vector<Tensor>& outputs : result.outputs) {
    std::copy_if(outputs.begin(), outputs.end(), std::back_inserter(with_values),
                 [](const Tensor& output) { return output.has_values(); });
  }
  PODSIM_RETURN_IF_ERROR(CheckValueCount(with_values));
  out.Key("outputs").BeginArray();
  for (const std::vector<Tensor>& outputs : result.outputs) {
    out.BeginArray();
    for (size_t i = 0; i < outputs.size(); ++i) {
      out.BeginObject()
          .Member("dtype", result.output_dtypes[i])
          .Member("shape", outputs[i].shape());
      WriteValues(outputs[i], out);
      out.EndObject();
    }
    out.EndArray();
  }
  out.EndArray();
  return absl::OkStatus();
}

void WriteBreakdown(const HloResult& result, JsonWriter& out) {
  const auto mean = [&](Duration DeviceUsage::* part) {
    absl::int128 sum = 0;
    for (const DeviceUsage& usage : result.run.devices) sum += (usage.*part).count();
    return ToNanoseconds(Duration(static_cast<int64_t>(sum / std::ssize(result.device_order))));
  };
  out.Key("breakdown").BeginObject().Member("compute_ns", mean(&DeviceUsage::computing));
  out.Member("communication_ns", mean(&DeviceUsage::transferring))
      .Member("waiting_ns", mean(&DeviceUsage::waiting))
      .EndObject();
  out.Member("flops", result.flops)
      .Member("utilization_percent", std::round(result.utilization * 1000) / 10);
}

void WriteMemory(const HloMemory& memory, JsonWriter& out) {
  out.Key("memory")
      .BeginObject()
      .Member("argument_bytes", memory.argument_bytes)
      .Member("output_bytes", memory.output_bytes);
  out.Member("donated_bytes", memory.donated_bytes)
      .Member("temporary_bytes", memory.temporary_bytes)
      .Member("peak_bytes", memory.peak_bytes);
  out.Member("capacity", memory.capacity).Member("fits", memory.fits());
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

std::vector<std::string> NotesOn(const HloModule& module, const HloOptions& options,
                                 const HloResult& result, const HloOptionNames& names) {
  std::vector<std::string> notes;
  if (result.memory.is_pooled) {
    notes.push_back(absl::StrFormat(
        "The capacity is JAX's pool, %g%% of the GPU's memory. %s gives another share.",
        100 * options.memory_fraction, ToAbsl(names.memory_fraction)));
  }
  if (module.compiler() != "cpu") return notes;
  notes.emplace_back(
      "XLA's CPU compiler seems to have made this module, so it is not what an accelerator would "
      "run.");
  if (result.is_widened)
    notes.push_back(Cat("It widens bf16 to f32. ",
                        options.undo_widening ? "This run undoes that."
                                              : Cat(names.undo_widening, " undoes that.")));
  if (result.has_synchronous_collectives) {
    notes.push_back(Cat("Its collectives are synchronous. ",
                        options.overlap ? "This run" : names.overlap,
                        " overlaps them with independent compute."));
  }
  return notes;
}

// Between the module as it is, and with both rewrites. There is none if a fault ends either run.
void WriteRanges(const HloInput& input, const StepContext& context, const HloModule& module,
                 const HloOptions& options, const HloResult& own, JsonWriter& out) {
  std::vector<int64_t> times;
  std::vector<int64_t> peaks;
  for (const bool rewrites : {false, true}) {
    HloOptions other = options;
    other.undo_widening = rewrites;
    other.overlap = rewrites && module.compiler() == "cpu";
    other.check_memory = false;
    other.compute_outputs = false;
    const auto add = [&](const HloResult& result) {
      times.push_back(ToNanoseconds(result.run.time));
      peaks.push_back(result.memory.peak_bytes);
      return absl::OkStatus();
    };
    const bool differs = (own.is_widened && other.undo_widening != options.undo_widening) ||
                         (own.has_synchronous_collectives && other.overlap != options.overlap);
    const auto run_other = [&](Cluster& cluster) {
      PODSIM_ASSIGN_OR_RETURN(const HloResult result, RunHlo(cluster, module, other));
      return add(result);
    };
    const absl::Status status =
        differs ? OnNewCluster(input, context, /*trace_limit=*/0, run_other) : add(own);
    if (!status.ok()) return;
  }
  std::sort(times.begin(), times.end());
  std::sort(peaks.begin(), peaks.end());
  out.Member("time_range_ns", times).Member("memory_range", peaks);
}

}  // namespace

double FractionCodec::Read(Json json) {
  if (json.AsDouble() <= 0 || json.AsDouble() > 1)
    json.FailExpecting("a share above 0 and at most 1");
  return json.AsDouble();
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
  PODSIM_ASSIGN_OR_RETURN(const HloModule module,
                          LoadHlo(std::filesystem::path(context.folder) / *input.hlo));
  PODSIM_ASSIGN_OR_RETURN(const HloOptions options, OptionsOf(input, context));
  return Simulate(input, context, out, [&](Cluster& cluster) {
    PODSIM_ASSIGN_OR_RETURN(const HloResult result, RunHlo(cluster, module, options));
    PODSIM_RETURN_IF_ERROR(WriteOutputs(result, out));
    WriteRunResult(context.topology, result.run, out);
    WriteUncostedOps(result.uncosted_ops, out);
    if (input.range) WriteRanges(input, context, module, options, result, out);
    // No measurement stands behind the times of kernels.
    out.Member("calibrated", false)
        .Member("compiler", module.compiler())
        .Member("device_order", result.device_order);
    WriteBreakdown(result, out);
    WriteMemory(result.memory, out);
    WriteOps(context.topology, result, out);
    out.Member("notes", NotesOn(module, options, result, input.option_names))
        .Member("warnings", result.warnings);
    return absl::OkStatus();
  });
}

}  // namespace podsim
