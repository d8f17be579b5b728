// pick_xla_device, cluster, layout, replicate and tpu_rewrite.

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/model/tensor_literal.h"
#include "podsim/sim/placement/clustering.h"
#include "podsim/sim/placement/layout.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/replication/replication.h"
#include "podsim/sim/scenario/display/planning_display.h"
#include "podsim/sim/scenario/steps/graph_fields.h"
#include "podsim/sim/scenario/steps/step.h"

namespace podsim {
namespace {

struct PickInput {
  std::vector<std::string> devices;
  bool allow_mixing_unknown_and_cpu = false;
};
struct ClusterInput : PlaceOptions, TpuOptions {
  int min_size = AutoClusterOptions().min_size;
  bool cpu_global_jit = false;
};
struct LayoutInput {
  std::optional<DataFormat> force;
};
struct ReplicateInput {
  std::string node;
};
struct RewriteInput : ReplicateInput, TpuOptions {
  std::optional<int> replicas;
  std::optional<int> cores_per_replica;
};

constexpr std::array<std::string_view, 2> kFormatNames = {"NHWC", "NCHW"};

absl::Status AnswerPick(const PickInput& input, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(
      const std::optional<std::string> device,
      context.backend->pick_xla_device(input.devices, input.allow_mixing_unknown_and_cpu));
  out.Member("device", device);
  return absl::OkStatus();
}

absl::Status AnswerCluster(const ClusterInput& input, const StepContext& context, JsonWriter& out) {
  Graph expanded;
  PODSIM_ASSIGN_OR_RETURN(const Graph* graph, WithoutRegions(context, input, expanded));
  PODSIM_ASSIGN_OR_RETURN(const Clustering found,
                          context.backend->cluster(*graph, context.topology,
                                                   {input, input.min_size, input.cpu_global_jit}));
  out.Key("clusters").BeginArray();
  for (const XlaCluster& cluster : found.clusters) {
    out.BeginObject().Key("nodes").BeginArray();
    for (const int node : cluster.nodes) out.Value(graph->name(node));
    out.EndArray()
        .Member("device", context.topology.full_name(cluster.device))
        .Member("compile_device_type", cluster.compile_device_type)
        .EndObject();
  }
  out.EndArray().Key("left_out").BeginObject();
  for (int node = 0; node < graph->size(); ++node) {
    if (!found.left_out[node].empty()) out.Member(graph->name(node), found.left_out[node]);
  }
  out.EndObject().Member("warnings", found.placement.warnings);
  return absl::OkStatus();
}

absl::Status AnswerLayout(const LayoutInput& input, const StepContext& context, JsonWriter& out) {
  Graph expanded;
  PODSIM_ASSIGN_OR_RETURN(const Graph* graph, WithoutRegions(context, {}, expanded));
  PODSIM_ASSIGN_OR_RETURN(const Layout layout,
                          context.backend->layout(*graph, context.topology, input.force));
  out.Key("formats").BeginObject();
  for (const auto& [node, format] : layout.formats) out.Member(graph->name(node), NameOf(format));
  out.EndObject().Key("transposes").BeginArray();
  for (const LayoutTranspose& transpose : layout.transposes)
    out.BeginObject()
        .Member("tensor", transpose.tensor)
        .Member("to", NameOf(transpose.to))
        .EndObject();
  out.EndArray().Member("inserted", layout.inserted);
  return absl::OkStatus();
}

absl::Status AnswerReplicate(const ReplicateInput& input, const StepContext& context,
                             JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const Replication plan,
                          context.backend->replicate(context.graph, context.topology, input.node));
  out.Member("hoisted", plan.hoisted).Key("replicas").BeginArray();
  for (const auto& replica : plan.replicas) {
    out.BeginObject();
    for (const auto& [node, device] : replica) out.Member(node, device);
    out.EndObject();
  }
  out.EndArray().Member("warnings", plan.warnings);
  return absl::OkStatus();
}

void WriteAttr(const AttrValue& attr, JsonWriter& out) {
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          out.Null();
        } else if constexpr (std::is_same_v<T, std::vector<AttrValue>>) {
          out.BeginArray();
          for (const AttrValue& item : value) WriteAttr(item, out);
          out.EndArray();
        } else if constexpr (std::is_same_v<T, std::shared_ptr<const TensorLiteral>>) {
          out.BeginObject()
              .Member("dtype", NameOf(value->dtype))
              .Member("shape", value->shape)
              .EndObject();
        } else {
          out.Value(value);
        }
      },
      attr.value);
}

absl::Status AnswerRewrite(const RewriteInput& input, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(
      const TpuRewrite rewrite,
      context.backend->tpu_rewrite(context.graph, context.topology, input, input.node));
  const auto replicas = static_cast<int>(rewrite.assignment.devices.size());
  const auto cores = static_cast<int>(rewrite.core_args.size());
  if (input.replicas.value_or(replicas) != replicas ||
      input.cores_per_replica.value_or(cores) != cores) {
    return Refuse(Reason::kInvalidRegion, "the step's counts are not the region's, which has ",
                  Counted(replicas, "replica"), " of ", Counted(cores, "core"));
  }
  WriteAssignment(rewrite.assignment, context.topology, out);
  out.Member("core_args", rewrite.core_args).Key("graph").BeginArray();
  for (int node = 0; node < rewrite.graph.size(); ++node) {
    const NodeDef def = rewrite.graph.Def(node);
    out.BeginObject()
        .Member("name", def.name)
        .Member("op", def.op)
        .Member("inputs", def.inputs)
        .Member("device", def.device.ToString())
        .Key("attrs")
        .BeginObject();
    for (const auto& [name, value] : def.attrs) WriteAttr(value, out.Key(name));
    out.EndObject().EndObject();
  }
  out.EndArray();
  return absl::OkStatus();
}

}  // namespace

template <>
struct Table<PickInput> {
  static Fields<PickInput> Make() {
    return {
        Required<&PickInput::devices>("devices", "Names, taken as written."),
        Optional<&PickInput::allow_mixing_unknown_and_cpu>(
            "allow_mixing_unknown_and_cpu", "Lets a CPU go with a type that is no CPU or GPU.")};
  }
};

template <>
struct Table<ClusterInput> {
  static Fields<ClusterInput> Make() {
    using I = ClusterInput;
    return PlaceFields<I>() + TpuFields<I>() +
           Fields<I>{Optional<&I::min_size>(
                         "min_size", "The fewest ops of a cluster, less Const and Identity."),
                     Optional<&I::cpu_global_jit>("cpu_global_jit",
                                                  "Whether nodes on a CPU cluster too.")};
  }
};

template <>
struct Table<LayoutInput> {
  static Fields<LayoutInput> Make() {
    return {Optional<&LayoutInput::force, EnumCodec<DataFormat, kFormatNames>>(
        "force", "The format for every op.")};
  }
};

template <>
struct Table<ReplicateInput> {
  static Fields<ReplicateInput> Make() {
    return {Optional<&ReplicateInput::node>("node", "Default: the only Replicate.")};
  }
};

template <>
struct Table<RewriteInput> {
  static Fields<RewriteInput> Make() {
    using I = RewriteInput;
    return TpuFields<I>() +
           Fields<I>{
               Optional<&I::node>("node", "Default: the only region."),
               Optional<&I::replicas>("replicas", "It must be the region's."),
               Optional<&I::cores_per_replica>("cores_per_replica", "It must be the region's.")};
  }
};

std::vector<StepKind> CompilerSteps() {
  return {
      MakeStep<PickInput, AnswerPick>("pick_xla_device", "Picks the device of an XLA cluster."),
      MakeStep<ClusterInput, AnswerCluster>("cluster", "Groups nodes for XLA to compile.",
                                            DisplayClusters),
      MakeStep<LayoutInput, AnswerLayout>("layout", "Chooses NHWC or NCHW for each op that cares.",
                                          DisplayLayout),
      MakeStep<ReplicateInput, AnswerReplicate>(
          "replicate", "Hoists a region's invariants, and resolves its devices.", DisplayReplicas),
      MakeStep<RewriteInput, AnswerRewrite>(
          "tpu_rewrite", "Turns a region into a compile, splits, executions and joins.",
          DisplayRewrite)};
}

}  // namespace podsim
