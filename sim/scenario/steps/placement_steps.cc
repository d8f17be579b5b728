// device_name, devices, place and partition.
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/placement/partition.h"
#include "podsim/sim/placement/passes/resource_devices.h"
#include "podsim/sim/scenario/display/planning_display.h"
#include "podsim/sim/scenario/steps/graph_fields.h"
#include "podsim/sim/scenario/steps/step.h"

namespace podsim {
namespace {

struct DeviceNameInput {
  DeviceRef name;
  std::optional<DeviceRef> merge_with;
  bool soft_placement = false;
};

struct DevicesInput {
  DeviceRef match;
};

struct PlaceInput : PlaceOptions, TpuOptions {};

struct PartitionInput : PlaceInput {
  PartitionBy by = PartitionBy::kDevice;
};

constexpr std::array<std::string_view, 2> kPartitionNames = {"device", "host"};

absl::StatusOr<std::string> Spelled(const DeviceRef& device, const Topology& topology) {
  if (device.name() != nullptr) return *device.name();
  PODSIM_ASSIGN_OR_RETURN(const DeviceName name, topology.NameOf(device));
  return name.ToString();
}

absl::Status AnswerDeviceName(const DeviceNameInput& input, const StepContext& context,
                              JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const std::string text, Spelled(input.name, context.topology));
  std::optional<std::string> other;
  if (input.merge_with) {
    PODSIM_ASSIGN_OR_RETURN(other, Spelled(*input.merge_with, context.topology));
  }
  PODSIM_ASSIGN_OR_RETURN(const DeviceName name,
                          context.backend->device_name(text, other, input.soft_placement));
  out.Member("job", name.job).Member("replica", name.replica).Member("task", name.task);
  out.Member("type", name.type).Member("id", name.id).Member("canonical", name.ToString());
  return absl::OkStatus();
}

absl::Status AnswerDevices(const DevicesInput& input, const StepContext& context, JsonWriter& out) {
  PODSIM_ASSIGN_OR_RETURN(const DeviceName pattern, context.topology.NameOf(input.match));
  PODSIM_ASSIGN_OR_RETURN(const std::vector<int> matches,
                          context.backend->devices(context.topology, pattern));
  out.Key("devices").BeginArray();
  for (const int index : matches) out.Value(context.topology.full_name(index));
  out.EndArray().Key("ids").BeginArray();
  for (const int index : matches) out.Value(context.topology.device(index).id);
  out.EndArray();
  return absl::OkStatus();
}

void AddExplained(const StepContext& context, PlaceOptions& options) {
  for (const std::string& node : context.explain) {
    if (std::count(options.explain.begin(), options.explain.end(), node) == 0) {
      options.explain.push_back(node);
    }
  }
}

void WriteNotes(const PlaceOptions& options, const Placement& placement, JsonWriter& out) {
  out.Member("warnings", placement.warnings);
  if (options.explain.empty()) return;
  out.Key("explanations").BeginObject();
  for (size_t i = 0; i < options.explain.size(); ++i) {
    out.Member(options.explain[i], placement.explanations[i]);
  }
  out.EndObject();
}

void WriteResourceDevices(const ResourceDevices& functions, const Topology& topology,
                          JsonWriter& out) {
  if (functions.empty()) return;
  out.Key("resource_devices").BeginObject();
  for (const auto& [function, args] : functions) {
    out.Key(function).BeginObject();
    for (const auto& [arg, devices] : args) {
      out.Key(arg).BeginArray();
      for (const int device : devices) out.Value(topology.full_name(device));
      out.EndArray();
    }
    out.EndObject();
  }
  out.EndObject();
}

void WriteHosts(const Partition& partition, JsonWriter& out) {
  out.Key("hosts").BeginObject();
  for (const auto& [name, host] : partition.hosts) {
    out.Key(name).BeginObject().Member("local", host.is_local);
    for (const auto* tensors : {&host.inputs, &host.results}) {
      out.Key(tensors == &host.inputs ? "inputs" : "results").BeginArray();
      for (const auto& [tensor, device] : *tensors)
        out.BeginObject().Member("tensor", tensor).Member("device", device).EndObject();
      out.EndArray();
    }
    out.EndObject();
  }
  out.EndObject();
}

absl::Status AnswerPlace(PlaceInput& options, const StepContext& context, JsonWriter& out) {
  Graph expanded;
  PODSIM_ASSIGN_OR_RETURN(const Graph* const plain, WithoutRegions(context, options, expanded));
  const Graph& graph = *plain;
  AddExplained(context, options);
  PODSIM_ASSIGN_OR_RETURN(const Placement placement,
                          context.backend->place(graph, context.topology, options));
  constexpr size_t kBytesANode = 72;
  out.Reserve(graph.size() * kBytesANode);
  out.Key("devices").BeginObject();
  for (int node = 0; node < graph.size(); ++node) {
    out.Member(graph.name(node), context.topology.full_name(placement.devices[node]));
  }
  out.EndObject();
  WriteNotes(options, placement, out);
  WriteResourceDevices(InferResourceDevices(graph, context.topology, placement), context.topology,
                       out);
  return absl::OkStatus();
}

absl::Status AnswerPartition(PartitionInput& input, const StepContext& context, JsonWriter& out) {
  AddExplained(context, input);
  Graph expanded;
  PODSIM_ASSIGN_OR_RETURN(const Graph* graph, WithoutRegions(context, input, expanded));
  PODSIM_ASSIGN_OR_RETURN(const Partition partition,
                          context.backend->partition(*graph, context.topology, input, input.by));
  out.Key("parts").BeginObject();
  for (const auto& [part, nodes] : partition.parts) out.Member(part, nodes);
  out.EndObject().Key("transfers").BeginArray();
  for (const PartitionTransfer& transfer : partition.transfers) {
    out.BeginObject().Member("tensor", transfer.tensor).Member("from", transfer.from);
    out.Member("to", transfer.to).EndObject();
  }
  out.EndArray();
  WriteNotes(input, partition.placement, out);
  if (input.by == PartitionBy::kHost) WriteHosts(partition, out);
  return absl::OkStatus();
}

}  // namespace

template <>
struct Table<DeviceNameInput> {
  static Fields<DeviceNameInput> Make() {
    using I = DeviceNameInput;
    return {Required<&I::name>("name", "A device name, full or partial."),
            Optional<&I::merge_with>("merge_with", "Another, whose fields to add."),
            Optional<&I::soft_placement>("soft_placement", "Drops a type or an id that clashes.")};
  }
};

template <>
struct Table<DevicesInput> {
  static Fields<DevicesInput> Make() {
    return {Optional<&DevicesInput::match>("match", "A partial name. Default: every device.")};
  }
};

template <>
struct Table<PlaceInput> {
  static Fields<PlaceInput> Make() { return PlaceFields<PlaceInput>() + TpuFields<PlaceInput>(); }
};

template <>
struct Table<PartitionInput> {
  static Fields<PartitionInput> Make() {
    return PlaceFields<PartitionInput>() + TpuFields<PartitionInput>() +
           Fields<PartitionInput>{
               Optional<&PartitionInput::by, EnumCodec<PartitionBy, kPartitionNames>>(
                   "by", "What a part is. Default: device.")};
  }
};

std::vector<StepKind> PlacementSteps() {
  return {
      MakeStep<DeviceNameInput, AnswerDeviceName>("device_name", "Parses and merges device names."),
      MakeStep<DevicesInput, AnswerDevices>("devices", "Lists the devices that match a name.",
                                            DisplayDevices),
      MakeStep<PlaceInput, AnswerPlace>("place", "Gives each node a device.", DisplayPlace),
      MakeStep<PartitionInput, AnswerPartition>("partition", "Cuts the placed graph into parts.",
                                                DisplayPartition),
  };
}

}  // namespace podsim
