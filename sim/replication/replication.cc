#include "podsim/sim/replication/replication.h"

#include <algorithm>

#include "absl/status/status.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/replication/internal/tpu_clusters.h"
#include "podsim/sim/replication/regions/expansion.h"
#include "podsim/sim/replication/regions/region.h"

namespace podsim {
namespace {

// The Replicate node of that name. With no name, the graph must have exactly one.
absl::StatusOr<int> FindRegion(const Graph& graph, std::string_view name) {
  std::vector<std::string_view> names;
  for (int node = 0; node < graph.size(); ++node) {
    if (graph.op(node) == "Replicate") names.push_back(graph.name(node));
  }
  if (name.empty() && names.size() == 1) name = names[0];
  if (std::count(names.begin(), names.end(), name) > 0) return *graph.Find(name);
  if (!name.empty()) return Refuse(Reason::kInvalidRegion, Unknown("Replicate", name, names));
  return Refuse(Reason::kInvalidRegion,
                names.empty()
                    ? "the graph has no Replicate"
                    : Cat("the graph has several regions; give one as \"node\": ", Join(names)));
}

bool IsMalformed(const DeviceRef& device) {
  return device.name() != nullptr && !DeviceName::Parse(*device.name()).ok();
}

// The full name where the request matches one device, and else the request. TensorFlow's pass does
// not look at a name, so one that is malformed stays as it is.
absl::StatusOr<std::string> Spell(const Topology& topology, const DeviceRef& device) {
  if (IsMalformed(device)) return *device.name();
  PODSIM_ASSIGN_OR_RETURN(const DeviceName name, topology.NameOf(device));
  const std::vector<int> matches = topology.Match(name);
  const bool names_one_device = matches.size() == 1 && name.type && name.id;
  return names_one_device ? topology.full_name(matches[0]) : name.ToString();
}

// Whether the graph is valid once its regions are expanded.
absl::Status CheckWhole(const Graph& graph, const Topology& topology,
                        const ExpandOptions& options) {
  PODSIM_ASSIGN_OR_RETURN(const Expansion expansion, Expand(graph, topology, options));
  return CheckedGraph::Check(expansion.graph, topology.spec().ops).status();
}

}  // namespace

bool HasRegions(const Graph& graph) {
  for (int node = 0; node < graph.size(); ++node) {
    if (graph.op(node) == "Replicate" || graph.op(node) == "TPUReplicateMetadata") return true;
  }
  return false;
}

absl::StatusOr<Replication> ReplicateRegion(const Graph& graph, const Topology& topology,
                                            std::string_view node) {
  PODSIM_ASSIGN_OR_RETURN(const int number, FindRegion(graph, node));
  PODSIM_ASSIGN_OR_RETURN(const Region region, Region::Check(graph, number, topology));
  if (region.replicas() < 2)
    return region.Invalid("needs at least two replicas, and has ", region.replicas());
  PODSIM_RETURN_IF_ERROR(CheckWhole(graph, topology, {.form = ExpandOptions::Form::kToCheck}));
  const std::vector<bool> is_hoisted = region.Invariants(/*as_tensorflow=*/true);
  Replication result;
  result.replicas.resize(region.replicas());
  for (size_t i = 0; i < is_hoisted.size(); ++i) {
    const NodeDef& def = region.body()[i];
    if (is_hoisted[i]) result.hoisted.push_back(def.name);
    if (is_hoisted[i] && region.IsStateful(i)) {
      result.warnings.push_back(Cat("TensorFlow hoists the stateful ", Quoted(def.name), " (",
                                    def.op, "), which then runs once, and not ", region.replicas(),
                                    " times. Give it a virtual device to keep it in the region."));
    }
    if (IsMalformed(region.DeviceOf(def, 0))) {
      result.warnings.push_back(Cat(
          Quoted(def.name), " asks for ", Quoted(*region.DeviceOf(def, 0).name()),
          ", which is no device name and no virtual device of the region. Placing it would fail."));
    }
    if (is_hoisted[i] || def.device.empty()) continue;
    for (int replica = 0; replica < region.replicas(); ++replica) {
      const absl::StatusOr<std::string> device = Spell(topology, region.DeviceOf(def, replica));
      if (!device.ok())
        return WithContext(Cat("the device of ", Quoted(def.name)), device.status());
      result.replicas[replica].emplace_back(def.name, *device);
    }
  }
  std::sort(result.hoisted.begin(), result.hoisted.end());
  return result;
}

absl::StatusOr<TpuRewrite> RewriteForTpu(const Graph& graph, const Topology& topology,
                                         const TpuOptions& options, std::string_view node) {
  PODSIM_ASSIGN_OR_RETURN(const Graph clustered, ClusterTpuNodes(graph));
  PODSIM_ASSIGN_OR_RETURN(const int number, FindRegion(clustered, node));
  ExpandOptions expand{.form = ExpandOptions::Form::kToRun,
                       .tpu = options,
                       .chosen = std::string(clustered.name(number))};
  PODSIM_RETURN_IF_ERROR(CheckWhole(clustered, topology, expand));
  expand.form = ExpandOptions::Form::kToPlace;
  PODSIM_ASSIGN_OR_RETURN(Expansion expansion, Expand(clustered, topology, expand));
  TpuRewrite rewrite = std::move(expansion.chosen);
  rewrite.graph = std::move(expansion.graph);
  return rewrite;
}

absl::StatusOr<Graph> ExpandRegions(const Graph& graph, const Topology& topology,
                                    const TpuOptions& options) {
  PODSIM_RETURN_IF_ERROR(
      CheckWhole(graph, topology, {.form = ExpandOptions::Form::kToRun, .tpu = options}));
  PODSIM_ASSIGN_OR_RETURN(
      Expansion expansion,
      Expand(graph, topology, {.form = ExpandOptions::Form::kToPlace, .tpu = options}));
  return std::move(expansion.graph);
}

}  // namespace podsim
