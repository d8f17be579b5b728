#include "podsim/sim/scenario/steps/graph_fields.h"

#include <string>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {

std::vector<int> FlatListCodec::Read(Json json) {
  std::vector<int> flat;
  for (const Json element : json.Elements()) {
    for (const int number :
         element.is_array() ? Read(element) : std::vector{podsim::Read<int>(element)})
      flat.push_back(number);
  }
  return flat;
}

std::string FlatListCodec::Schema(SchemaDefinitions& /*definitions*/) {
  return ListSchema(R"({"type":["integer","array"]})");
}

Fields<TpuMesh> Table<TpuMesh>::Make() {
  return {Optional<&TpuMesh::mesh_shape>("mesh_shape", "x, y, z, core."),
          Optional<&TpuMesh::num_tasks>("num_tasks", "How many TPU hosts."),
          Optional<&TpuMesh::num_tpu_devices_per_task>("num_tpu_devices_per_task",
                                                       "How many TPUs each has."),
          Optional<&TpuMesh::device_coordinates, FlatListCodec>(
              "device_coordinates", "x, y, z, core of each TPU, by task and then by number.")};
}

absl::StatusOr<const Graph*> WithoutRegions(const StepContext& context, const TpuOptions& options,
                                            Graph& storage) {
  if (!HasRegions(context.graph)) return &context.graph;
  PODSIM_ASSIGN_OR_RETURN(storage, ExpandRegions(context.graph, context.topology, options));
  return &storage;
}

void WriteAssignment(const CoreAssignment& assignment, const Topology& topology, JsonWriter& out) {
  const auto write_names = [&](const char* key, const std::vector<std::vector<int>>& replicas) {
    out.Key(key).BeginArray();
    for (const std::vector<int>& replica : replicas) {
      out.BeginArray();
      for (const int index : replica) out.Value(topology.full_name(index));
      out.EndArray();
    }
    out.EndArray();
  };
  out.Member("compilation_device", topology.full_name(assignment.compilation_device));
  write_names("devices", assignment.devices);
  write_names("hosts", assignment.hosts);
  if (!assignment.device_ids.empty()) out.Member("device_ids", assignment.device_ids);
}

}  // namespace podsim
