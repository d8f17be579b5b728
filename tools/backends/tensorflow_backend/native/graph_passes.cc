// The Placer, and the passes that work on a placed graph.
//
// Attrs are read only through the library: protobuf's inline map code, when compiled here, does not
// find the keys that the library stored.
#include <ctime>
#include <unordered_map>

#include "bridge.h"
#include "stand_ins.h"
#include "tensorflow/compiler/jit/device_util.h"
#include "tensorflow/compiler/jit/flags.h"
#include "tensorflow/compiler/jit/mark_for_compilation_pass.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/common_runtime/placer.h"
#include "tensorflow/core/graph/graph_partition.h"

namespace podsim {

// native.py has the same layout.
struct PlacementRequest {
  const char* graph_def;
  int graph_def_size;
  StringList devices;
  const char* default_device;  // A full name, or empty.
  int soft_placement;
};

namespace {

// In CPU time, for the benchmark.
double last_placer_seconds = 0;

absl::Status Place(const PlacementRequest& request, std::unique_ptr<tf::Graph>& graph) {
  tf::GraphDef parsed;
  if (!parsed.ParseFromArray(request.graph_def, request.graph_def_size)) {
    return absl::UnimplementedError("the graph did not survive serialization");
  }
  // In conda-forge's build, TensorFlow misses keys that protobuf's parser stored. A copy stores
  // them again, by TensorFlow's hash.
  tf::GraphDef definition;
  definition.CopyFrom(parsed);
  graph = std::make_unique<tf::Graph>(tf::OpRegistry::Global());
  tf::GraphConstructorOptions options;
  options.allow_internal_ops = true;
  options.validate_nodes = true;
  TF_RETURN_IF_ERROR(tf::ConvertGraphDefToGraph(options, std::move(definition), graph.get()));
  const StandInDevices devices(request.devices);
  tf::Placer placer(graph.get(), "", &graph->flib_def(), &devices.Set(),
                    devices.Set().FindDeviceByName(request.default_device),
                    request.soft_placement != 0, /*log_device_placement=*/false);
  const std::clock_t start = std::clock();
  absl::Status status = placer.Run();
  last_placer_seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  return status;
}

std::string HostOf(const tf::Node* node) {
  std::string host;
  std::string local_name;
  Names::SplitDeviceName(node->assigned_device_name(), &host, &local_name);
  return host;
}

// The tensor as a scenario writes it, and after '#' what makes it unique.
std::string TransferKey(const tf::Edge* edge) {
  const std::string& source = edge->src()->name();
  const std::string tensor =
      edge->IsControlEdge() ? "^" + source : source + ":" + std::to_string(edge->src_output());
  return tensor + "#" + std::to_string(edge->id());
}

}  // namespace

// A row for each node: its name and device.
extern "C" const char* PodsimPlace(const PlacementRequest* request) {
  return Reply([&](Rows& rows) {
    std::unique_ptr<tf::Graph> graph;
    TF_RETURN_IF_ERROR(Place(*request, graph));
    for (const tf::Node* node : graph->op_nodes()) {
      rows.Add({node->name(), node->assigned_device_name()});
    }
    return absl::OkStatus();
  });
}

extern "C" const char* PodsimLastPlacerSeconds() {
  return Reply([](Rows& rows) {
    rows.Add({std::to_string(last_placer_seconds)});
    return absl::OkStatus();
  });
}

// A row for each node of each part: the part, the node's name and op, and its transfer's key.
extern "C" const char* PodsimPartition(const PlacementRequest* request, int by_host) {
  return Reply([&](Rows& rows) {
    std::unique_ptr<tf::Graph> graph;
    TF_RETURN_IF_ERROR(Place(*request, graph));
    int added = 0;
    tf::PartitionOptions options;
    options.node_to_loc = [&](const tf::Node* node) {
      return by_host != 0 ? HostOf(node) : node->assigned_device_name();
    };
    options.new_name = [&](const std::string& prefix) {
      return prefix + "/_added" + std::to_string(added++);
    };
    options.get_incarnation = [](const std::string& /*unused*/) { return 1; };
    options.flib_def = &graph->flib_def();
    options.get_tensor_name_attr = TransferKey;
    std::unordered_map<std::string, tf::GraphDef> parts;
    TF_RETURN_IF_ERROR(tf::Partition(options, graph.get(), &parts));
    for (const auto& [part, definition] : parts) {
      for (const tf::NodeDef& node : definition.node()) {
        rows.Add({part, node.name(), node.op(), tf::GetNodeAttrString(node, "tensor_name")});
      }
    }
    return absl::OkStatus();
  });
}

// A row for each clustered node: its cluster, name and device.
extern "C" const char* PodsimCluster(const PlacementRequest* request, int min_size,
                                     int cpu_global_jit) {
  return Reply([&](Rows& rows) {
    std::unique_ptr<tf::Graph> graph;
    TF_RETURN_IF_ERROR(Place(*request, graph));
    for (tf::Node* node : graph->op_nodes()) node->ClearAttr("_kernel");  // XLA's have no label.
    tf::GetMarkForCompilationPassFlags()->tf_xla_min_cluster_size = min_size;
    tf::SessionOptions session;
    auto* optimizer = session.config.mutable_graph_options()->mutable_optimizer_options();
    optimizer->set_global_jit_level(tf::OptimizerOptions::ON_2);
    optimizer->set_cpu_global_jit(cpu_global_jit != 0);
    tf::FunctionLibraryDefinition library(graph->flib_def());
    tf::GraphOptimizationPassOptions options;
    options.graph = &graph;
    options.session_options = &session;
    options.flib_def = &library;
    TF_RETURN_IF_ERROR(tf::MarkForCompilationPass().Run(options));
    for (const tf::Node* node : graph->op_nodes()) {
      const std::string& cluster = tf::GetNodeAttrString(node->attrs(), "_XlaCluster");
      if (!cluster.empty()) rows.Add({cluster, node->name(), node->assigned_device_name()});
    }
    return absl::OkStatus();
  });
}

// A row with the device, or none.
extern "C" const char* PodsimPickXlaDevice(StringList devices, int allow_mixing_unknown_and_cpu) {
  return Reply([&](Rows& rows) {
    tf::jit::DeviceInfoCache cache;
    tf::jit::DeviceSet set;
    for (const std::string& name : ToVector(devices)) {
      const auto id = cache.GetIdFor(name);
      TF_RETURN_IF_ERROR(id.status());
      set.Insert(*id);
    }
    const auto picked = tf::MaybePickDeviceForXla(cache, set, allow_mixing_unknown_and_cpu != 0);
    TF_RETURN_IF_ERROR(picked.status());
    if (picked->has_value()) rows.Add({cache.GetNameFor(**picked)});
    return absl::OkStatus();
  });
}

}  // namespace podsim
