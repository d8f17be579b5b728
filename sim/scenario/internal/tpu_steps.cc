// assign_cores, plan_cores and mesh.
#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/scenario/internal/step.h"
#include "podsim/sim/tpu/assign_cores.h"
#include "podsim/sim/tpu/create_mesh.h"
#include "podsim/sim/tpu/plan_cores.h"

namespace podsim {
namespace {

constexpr std::array<std::string_view, 3> kOrderNames = {"auto", "ring", "mesh"};

// Takes nested lists too, so that a plan's `coords` can be an assignment.
struct FlatListCodec {
  static std::vector<int> Read(Json json) {
    std::vector<int> flat;
    Flatten(json, flat);
    return flat;
  }
  static std::string Schema(SchemaDefinitions& /*definitions*/) {
    return ListSchema(R"({"type":["integer","array"]})");
  }
  static void Flatten(Json list, std::vector<int>& flat) {
    for (const Json element : list.Elements()) {
      element.is_array() ? Flatten(element, flat) : flat.push_back(podsim::Read<int>(element));
    }
  }
};

absl::Status AnswerAssignCores(const AssignCoresOptions& options, const StepContext& context,
                               JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const CoreAssignment assignment, AssignCores(context.topology, options));
  const auto write_names = [&](const char* key, const std::vector<std::vector<int>>& replicas) {
    out.Key(key).BeginArray();
    for (const std::vector<int>& replica : replicas) {
      out.BeginArray();
      for (const int index : replica) out.Value(context.topology.full_name(index));
      out.EndArray();
    }
    out.EndArray();
  };
  out.Member("compilation_device", context.topology.full_name(assignment.compilation_device));
  write_names("devices", assignment.devices);
  write_names("hosts", assignment.hosts);
  if (!assignment.device_ids.empty()) out.Member("device_ids", assignment.device_ids);
  return absl::OkStatus();
}

absl::Status AnswerPlanCores(const PlanCoresOptions& options, const StepContext& context,
                             JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const CorePlan plan, PlanCores(context.topology, options));
  out.Member("coords", plan);
  return absl::OkStatus();
}

absl::Status AnswerMesh(const MeshOptions& options, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const DeviceGrid grid, CreateMesh(context.topology, options));
  out.Member("shape", grid.shape).Member("device_ids", grid.device_ids);
  return absl::OkStatus();
}

std::string DisplayAssignment(const Answered& answered) {
  TextTable table({"replica", "core", "device", "host"});
  auto hosts = answered.answer["hosts"].begin();
  int replica = 0;
  for (const Json devices : answered.answer["devices"]) {
    int core = 0;
    for (auto device = devices.begin(), host = (*hosts).begin(); device != devices.end();
         ++device, ++host) {
      table.Add(
          {Cat(replica), Cat(core++), answered.ShortName(*device), answered.ShortName(*host)});
    }
    ++hosts;
    ++replica;
  }
  return Cat("compiled on ", answered.ShortName(answered.answer["compilation_device"]), "\n",
             table.ToString());
}

std::string DisplayPlan(const Answered& answered) {
  TextTable table({"replica", "cores, as [x, y, z, core]"});
  int replica = 0;
  for (const Json cores : answered.answer["coords"]) {
    std::vector<std::string> places;
    for (const Json core : cores) places.push_back(FormatJsonLine(core));
    table.Add({Cat(replica++), ListSome(places, 8)});
  }
  return table.ToString();
}

// A row for each run of the last axis.
std::string DisplayMesh(const Answered& answered) {
  const auto shape = Read<Shape>(answered.answer["shape"]);
  const size_t length = shape.empty() ? 1 : shape.back();
  TextTable table;
  std::vector<std::string> row;
  for (const Json id : answered.answer["device_ids"]) {
    row.push_back(Preview(id));
    if (row.size() == length) table.Add(std::exchange(row, {}));
  }
  return Cat("device ids, in the shape ", Bracketed(shape), "\n", table.ToString());
}

}  // namespace

template <>
struct Table<TpuMesh> {
  static constexpr std::string_view kName = "tpu_topology";
  static Fields<TpuMesh> Make() {
    return {Optional<&TpuMesh::mesh_shape>("mesh_shape", "x, y, z, core."),
            Optional<&TpuMesh::num_tasks>("num_tasks", "How many TPU hosts."),
            Optional<&TpuMesh::num_tpu_devices_per_task>("num_tpu_devices_per_task",
                                                         "How many TPUs each has."),
            Optional<&TpuMesh::device_coordinates, FlatListCodec>(
                "device_coordinates", "x, y, z, core of each TPU, by task and then by number.")};
  }
};

template <>
struct Table<AssignCoresOptions> {
  static Fields<AssignCoresOptions> Make() {
    using O = AssignCoresOptions;
    return {Required<&O::replicas>("replicas", "How many copies of the computation run."),
            Optional<&O::cores_per_replica>("cores_per_replica", "Logical cores of each."),
            Optional<&O::device_assignment, FlatListCodec>(
                "device_assignment", "x, y, z, core for each logical core of each replica."),
            Optional<&O::tpu_topology>("tpu_topology", "Default: from the TPUs' coords."),
            Optional<&O::slice>("slice", "Which slice of the topology.")};
  }
};

template <>
struct Table<PlanCoresOptions> {
  static Fields<PlanCoresOptions> Make() {
    using O = PlanCoresOptions;
    return {Optional<&O::replicas>("replicas", "How many copies of the computation run."),
            Optional<&O::computation_shape>("computation_shape", "One replica's x, y, z, core."),
            Optional<&O::computation_stride>("computation_stride", "The step between its cores."),
            Optional<&O::order, EnumCodec<CoreOrder, kOrderNames>>("order", "Default: auto."),
            Optional<&O::tpu_topology>("tpu_topology", "Default: from the TPUs' coords."),
            Optional<&O::slice>("slice", "Which slice of the topology.")};
  }
};

template <>
struct Table<MeshOptions> {
  static Fields<MeshOptions> Make() {
    using O = MeshOptions;
    return {Required<&O::shape>("shape", "The size of each logical axis."),
            Optional<&O::dcn_shape>("dcn_shape", "How the slices are arranged."),
            Optional<&O::contiguous_submeshes>("contiguous_submeshes",
                                               "Keeps each host's devices in one block."),
            Optional<&O::allow_split_physical_axes>(
                "allow_split_physical_axes", "Lets a logical axis take part of a physical one.")};
  }
};

std::vector<StepKind> TpuSteps() {
  return {
      MakeStep<AssignCoresOptions, AnswerAssignCores>(
          "assign_cores", "Gives each replica its TPUs and hosts.", DisplayAssignment),
      MakeStep<PlanCoresOptions, AnswerPlanCores>("plan_cores", "Lays replicas out on a TPU mesh.",
                                                  DisplayPlan),
      MakeStep<MeshOptions, AnswerMesh>("mesh", "Orders devices into a JAX mesh.", DisplayMesh),
  };
}

}  // namespace podsim
