// assign_cores, plan_cores and mesh.
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/layout_quality.h"
#include "podsim/sim/scenario/display/planning_display.h"
#include "podsim/sim/scenario/steps/graph_fields.h"
#include "podsim/sim/scenario/steps/mesh_fields.h"
#include "podsim/sim/scenario/steps/step.h"
#include "podsim/sim/tpu/assign_cores.h"
#include "podsim/sim/tpu/create_mesh.h"
#include "podsim/sim/tpu/plan_cores.h"

namespace podsim {
namespace {

constexpr std::array<std::string_view, 3> kOrderNames = {"auto", "ring", "mesh"};

struct RatingInput {
  bool rate = true;
  int64_t rate_bytes = kRatingBytes;
};
struct AssignCoresInput : AssignCoresOptions, RatingInput {};
struct PlanCoresInput : PlanCoresOptions, RatingInput {};
struct MeshInput : MeshOptions, RatingInput {};

template <typename Struct>
Fields<Struct> RatingFields() {
  return {
      Optional<&RatingInput::rate>("rate", "Whether to answer `axes`: hops and all-reduce times."),
      Optional<&RatingInput::rate_bytes, BytesCodec>(
          "rate_bytes", "The size of those all-reduces. Default: 64 MiB.")};
}

absl::Status WriteAxes(const RatingInput& input, const Shape& shape, const std::vector<int>& ids,
                       const Topology& topology, JsonWriter& out) {
  if (!input.rate || ids.empty()) return absl::OkStatus();
  PODSIM_ASSIGN_OR_RETURN(const std::vector<AxisQuality> axes,
                          RateAxes(topology, shape, ids, input.rate_bytes));
  out.Key("axes").BeginArray();
  for (const AxisQuality& axis : axes) {
    out.BeginObject()
        .Member("size", axis.size)
        .Member("mean_hops", axis.mean_hops)
        .Member("most_hops", axis.most_hops)
        .Key("all_reduce_ns");
    if (axis.all_reduce_time) {
      out.Value(ToNanoseconds(*axis.all_reduce_time));
    } else {
      out.Null();
    }
    out.EndObject();
  }
  out.EndArray()
      .Member("rate_bytes", input.rate_bytes)
      .Member("calibrated", topology.IsCalibrated());
  return absl::OkStatus();
}

// Along the replicas, and along the cores of each. `devices` are indices.
absl::Status WriteReplicaAxes(const RatingInput& input,
                              const std::vector<std::vector<int>>& devices,
                              const Topology& topology, JsonWriter& out) {
  std::vector<int> ids;
  for (const std::vector<int>& replica : devices) {
    for (const int index : replica) ids.push_back(*topology.device(index).id);
  }
  return WriteAxes(input, {std::ssize(devices), devices.empty() ? 0 : std::ssize(devices[0])}, ids,
                   topology, out);
}

absl::Status AnswerAssignCores(const AssignCoresInput& options, const StepContext& context,
                               JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const CoreAssignment assignment,
                          context.backend->assign_cores(context.topology, options));
  WriteAssignment(assignment, context.topology, out);
  return WriteReplicaAxes(options, assignment.devices, context.topology, out);
}

absl::Status AnswerPlanCores(const PlanCoresInput& options, const StepContext& context,
                             JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const CorePlan plan,
                          context.backend->plan_cores(context.topology, options));
  out.Member("coords", plan);
  if (!options.rate || plan.empty()) return absl::OkStatus();
  const absl::StatusOr<CoreAssignment> assignment =
      AssignCores(context.topology, {options.replicas, static_cast<int>(plan[0].size()),
                                     FlattenPlan(plan), options.tpu_topology, options.slice});
  // A `tpu_topology` need not describe this topology's devices, and then there are no links to
  // rate.
  return assignment.ok() ? WriteReplicaAxes(options, assignment->devices, context.topology, out)
                         : absl::OkStatus();
}

absl::Status AnswerMesh(const MeshInput& options, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const DeviceGrid grid, context.backend->mesh(context.topology, options));
  out.Member("shape", grid.shape).Member("device_ids", grid.device_ids);
  return WriteAxes(options, grid.shape, grid.device_ids, context.topology, out);
}

}  // namespace

template <>
struct Table<AssignCoresInput> {
  static Fields<AssignCoresInput> Make() {
    using O = AssignCoresInput;
    return RatingFields<O>() +
           Fields<O>{
               Required<&O::replicas>("replicas", "How many copies of the computation run."),
               Optional<&O::cores_per_replica>("cores_per_replica", "Logical cores of each."),
               Optional<&O::device_assignment, FlatListCodec>(
                   "device_assignment", "x, y, z, core for each logical core of each replica."),
               Optional<&O::tpu_topology>("tpu_topology", "Default: from the TPUs' coords."),
               Optional<&O::slice>("slice", "Which slice of the topology.")};
  }
};

template <>
struct Table<PlanCoresInput> {
  static Fields<PlanCoresInput> Make() {
    using O = PlanCoresInput;
    return RatingFields<O>() +
           Fields<O>{
               Optional<&O::replicas>("replicas", "How many copies of the computation run."),
               Optional<&O::computation_shape>("computation_shape", "One replica's x, y, z, core."),
               Optional<&O::computation_stride>("computation_stride",
                                                "The step between its cores."),
               Optional<&O::order, EnumCodec<CoreOrder, kOrderNames>>("order", "Default: auto."),
               Optional<&O::tpu_topology>("tpu_topology", "Default: from the TPUs' coords."),
               Optional<&O::slice>("slice", "Which slice of the topology.")};
  }
};

template <>
struct Table<MeshInput> {
  static Fields<MeshInput> Make() { return RatingFields<MeshInput>() + MeshFields<MeshInput>(); }
};

std::vector<StepKind> TpuSteps() {
  return {
      MakeStep<AssignCoresInput, AnswerAssignCores>(
          "assign_cores", "Gives each replica its TPUs and hosts.", DisplayAssignment),
      MakeStep<PlanCoresInput, AnswerPlanCores>("plan_cores", "Lays replicas out on a TPU mesh.",
                                                DisplayPlan),
      MakeStep<MeshInput, AnswerMesh>("mesh", "Orders devices into a JAX mesh.", DisplayMesh),
  };
}

}  // namespace podsim
