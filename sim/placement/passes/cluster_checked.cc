#include "podsim/sim/placement/passes/cluster_checked.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/functions.h"
#include "podsim/sim/model/graphs/signature.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/placement/internal/contraction_graph.h"
#include "podsim/sim/placement/internal/liveness.h"
#include "podsim/sim/placement/internal/xla_exclusions.h"
#include "podsim/sim/placement/passes/op_traits.h"

namespace podsim {
namespace {

// Sets of the nodes that write variables, one bit each.
using Writers = std::vector<uint64_t>;

void AddAll(Writers& into, const Writers& more) {
  into.resize(std::max(into.size(), more.size()));
  for (size_t i = 0; i < more.size(); ++i) into[i] |= more[i];
}

bool Meet(const Writers& a, const Writers& b) {
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if ((a[i] & b[i]) != 0) return true;
  }
  return false;
}

class Clusterer {
 public:
  Clusterer(const CheckedGraph& checked, const Topology& topology, const std::vector<int>& devices,
            const AutoClusterOptions& options)
      : checked_(checked),
        graph_(checked.graph()),
        topology_(topology),
        devices_(devices),
        options_(options),
        liveness_(checked),
        edges_(kFirstNode + graph_.size() + liveness_.frame_count),
        groups_(kFirstNode + graph_.size() + liveness_.frame_count),
        vertices_(graph_.size()) {}

  absl::Status Run(Clustering& result) {
    result.left_out.resize(graph_.size());
    for (int position = 0; position < graph_.size(); ++position)
      vertices_[checked_.order()[position]] = kFirstNode + position;
    for (const int node : checked_.order()) {
      result.left_out[node] = WhyNotClusterable(node);
      if (result.left_out[node].empty())
        groups_[vertices_[node]] = {{node}, devices_[node], liveness_.conditions[node]};
    }
    std::set<int> used;
    for (const Group& group : groups_) {
      if (!group.nodes.empty()) used.insert(group.device);
    }
    is_on_one_device_ = used.size() == 1;
    AddEdges();
    FindVariableOrder();
    for (int pass = 0; pass < 3; ++pass) {
      for (const int from : edges_.PostOrder()) ContractFrom(from, pass);
      if (IsTooMuchWork())
        return Refuse(Reason::kLimitExceeded,
                      "clustering this graph would look at more edges than the limit of ",
                      kMostWork);
    }
    Collect(result);
    return absl::OkStatus();
  }

 private:
  // TensorFlow's graphs have a source and a sink, which count among a node's neighbours.
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int kFirstNode = 2;
  static constexpr int64_t kMostWork = int64_t{1} << 30;

  struct Group {
    // Empty for a vertex that is no cluster.
    std::vector<int> nodes;
    int device = 0;
    int condition = 0;
    // The device of its ops on variables.
    std::optional<int> variables_on;
    Writers writers;
    Writers before_reads;
  };

  bool IsTooMuchWork() const { return edges_.work() + work_ > kMostWork; }
  const std::string& TypeOf(int device) const { return topology_.device(device).type(); }

  bool Touches(int node, DType dtype) const {
    const auto has = [&](const std::vector<TensorType>& types) {
      return std::any_of(types.begin(), types.end(),
                         [&](TensorType type) { return type.dtype == dtype; });
    };
    return has(checked_.signature(node).inputs) || has(checked_.signature(node).outputs);
  }

  // TensorFlow clusters no call of a function that uses a variable, draws random numbers or
  // asserts.
  bool HasStatefulOp(const Callees& callees) const {
    for (const std::string& name : callees.functions) {
      const FunctionDef* function = graph_.FindFunction(name);
      if (function == nullptr) continue;
      for (const NodeDef& node : function->body) {
        const std::shared_ptr<const OpDef> op = topology_.spec().ops.Find(node.op);
        if (op != nullptr && op->is_stateful) return true;
      }
    }
    return false;
  }

  std::string_view WhyNotClusterable(int node) const {
    const std::string& type = TypeOf(devices_[node]);
    const Signature& signature = checked_.signature(node);
    if (type == "CPU" && !options_.cpu_global_jit)
      return "it is on a CPU, and cpu_global_jit is off";
    if (type == "TPU" || CompileDeviceType(type).empty())
      return "auto-clustering does not compile for its device's type";
    if (!options_.global_jit && !type.starts_with("XLA_")) return "auto-clustering is off";
    const OpTraits traits = OpTraits::Of(graph_.op(node));
    if (traits.forwards && !traits.is_identity) return "it is control flow";
    if (const Callees callees = Callees::Of(graph_, node, graph_);
        callees.kind != Callees::Kind::kNone)
      return HasStatefulOp(callees) ? "it calls a function that has a stateful op"
                                    : kLeftOutAsACall;
    const absl::Span<const Graph::Input> inputs = graph_.inputs(node);
    if (traits.is_identity && !inputs.empty() && inputs[0].output >= 0) {
      const std::vector<TensorType>& given =
          checked_.signature(checked_.producer(inputs[0])).outputs;
      if (inputs[0].output < std::ssize(given) && given[inputs[0].output].is_ref)
        return "it passes on a ref variable";
    }
    return WhyXlaLeavesOut(graph_.op(node), signature, type.starts_with("XLA_"));
  }

  void AddEdges() {
    edges_.Insert(kSource, kSink);
    for (const int node : checked_.order()) {
      for (const Graph::Input input : graph_.inputs(node)) {
        const int producer = checked_.producer(input);
        if (checked_.IsBackEdge(node, input)) continue;
        // Seen from outside, a loop is one vertex.
        const auto vertex = [&](int end, std::string_view border) {
          const bool is_border = graph_.op(end).ends_with(border) && liveness_.frames[end] > 0;
          return is_border ? kFirstNode + graph_.size() + liveness_.frames[end] - 1
                           : vertices_[end];
        };
        edges_.Insert(vertex(producer, "Exit"), vertex(node, "Enter"));
      }
    }
    for (const int node : checked_.order()) {
      if (edges_.predecessors(vertices_[node]).empty()) edges_.Insert(kSource, vertices_[node]);
      if (edges_.successors(vertices_[node]).empty()) edges_.Insert(vertices_[node], kSink);
    }
  }

  // A cluster reads variables as it starts and writes them as it ends, so no read in it may come
  // after a write in it.
  void FindVariableOrder() {
    std::vector<std::shared_ptr<const Writers>> earlier(graph_.size());
    size_t writers = 0;
    for (const int node : checked_.order()) {
      std::shared_ptr<const Writers>& own = earlier[node];
      const auto add = [&](const std::shared_ptr<const Writers>& more) {
        if (more == nullptr || more == own) return;
        const auto joined = own == nullptr ? nullptr : std::make_shared<Writers>(*own);
        if (joined != nullptr) AddAll(*joined, *more);
        own = joined != nullptr ? joined : more;
      };
      for (const Graph::Input input : graph_.inputs(node)) add(earlier[checked_.producer(input)]);
      Group& group = groups_[vertices_[node]];
      const std::string_view op = graph_.op(node);
      if (group.nodes.empty() || !Touches(node, DType::kResource)) continue;
      group.variables_on = devices_[node];
      if (op == "Identity") continue;
      if (op != "AssignVariableOp" && own != nullptr) group.before_reads = *own;
      if (op == "ReadVariableOp" || op == "ResourceGather" || op == "VarIsInitializedOp" ||
          op == "VariableShape")
        continue;
      group.writers.resize((writers / 64) + 1);
      group.writers.back() = uint64_t{1} << (writers++ % 64);
      add(std::make_shared<const Writers>(group.writers));
    }
  }

  // A CPU's nodes may join a GPU's, unless they use its variables.
  std::optional<int> SharedDevice(const Group& a, const Group& b) const {
    int device = a.device;
    if (a.device != b.device) {
      const auto [low, high] = std::minmax(TypeOf(a.device), TypeOf(b.device));
      if (low != "CPU" || high != "GPU") return std::nullopt;
      if (TypeOf(b.device) == "GPU") device = b.device;
    }
    const std::optional<int> cpu = CpuOf(a);
    if (cpu && CpuOf(b).value_or(*cpu) != cpu) return std::nullopt;
    return a.variables_on.value_or(device) == device && b.variables_on.value_or(device) == device
               ? std::optional(device)
               : std::nullopt;
  }

  std::optional<int> CpuOf(const Group& group) const {
    if (!options_.cpu_global_jit) return std::nullopt;
    const auto found = cpus_.find(group.nodes[0]);
    if (found != cpus_.end()) return found->second;
    return TypeOf(group.device) == "CPU" ? std::optional(group.device) : std::nullopt;
  }

  bool SuitsPass(int to, int pass) const {
    const std::vector<int>& nodes = groups_[to].nodes;
    if (pass == 0) return nodes.size() == 1 && OpTraits::Of(graph_.op(nodes[0])).is_metadata;
    return pass == 2 || nodes.size() > 1 || graph_.op(nodes[0]) != "NoOp" ||
           edges_.successors(to) != std::vector{kSink};
  }

  bool MayJoin(const Group& from, int to) {
    const Group& group = groups_[to];
    if (from.condition != group.condition || !SharedDevice(from, group)) return false;
    if (Meet(from.writers, group.before_reads) || Meet(group.writers, from.before_reads))
      return false;
    if (is_on_one_device_) return true;
    // The joined cluster would have to wait for another device.
    const std::vector<int>& inputs = edges_.predecessors(to);
    work_ += std::ssize(inputs);
    return std::all_of(inputs.begin(), inputs.end(), [&](int input) {
      return groups_[input].nodes.empty() ||
             (SharedDevice(group, groups_[input]) && SharedDevice(from, groups_[input]));
    });
  }

  void ContractFrom(int from, int pass) {
    if (groups_[from].nodes.empty()) return;
    for (const int to : std::vector(edges_.successors(from))) {
      if (IsTooMuchWork() || to == from || groups_[to].nodes.empty() || !SuitsPass(to, pass) ||
          !MayJoin(groups_[from], to))
        continue;
      const std::optional<int> kept = edges_.Contract(from, to);
      if (!kept) continue;
      const int device = *SharedDevice(groups_[from], groups_[to]);
      const std::optional<int> cpu =
          CpuOf(groups_[from]) ? CpuOf(groups_[from]) : CpuOf(groups_[to]);
      Group gone = std::exchange(groups_[*kept == to ? from : to], {});
      Group& group = groups_[from = *kept];
      if (gone.nodes.size() > group.nodes.size()) std::swap(gone.nodes, group.nodes);
      group.nodes.insert(group.nodes.end(), gone.nodes.begin(), gone.nodes.end());
      group.device = device;
      if (cpu) cpus_[group.nodes[0]] = *cpu;
      if (gone.variables_on) group.variables_on = device;
      AddAll(group.writers, gone.writers);
      AddAll(group.before_reads, gone.before_reads);
    }
  }

  // A large constant is cheaper to make where it is used than to pass out of a cluster.
  void DropUnusedFills(std::vector<int>& nodes, Clustering& result) const {
    std::set<int> used;
    for (const int node : nodes) {
      for (const Graph::Input input : graph_.inputs(node)) {
        if (graph_.op(checked_.producer(input)) == "Fill") used.insert(checked_.producer(input));
      }
    }
    std::erase_if(nodes, [&](int node) {
      if (graph_.op(node) != "Fill" || used.contains(node)) return false;
      result.left_out[node] = "it is a Fill that nothing in its cluster uses";
      return true;
    });
  }

  void Collect(Clustering& result) {
    const auto by_name = [&](int a, int b) { return graph_.name(a) < graph_.name(b); };
    for (Group& group : groups_) {
      if (group.nodes.empty()) continue;
      const auto size = std::count_if(group.nodes.begin(), group.nodes.end(), [&](int node) {
        return graph_.op(node) != "Const" && graph_.op(node) != "Identity";
      });
      if (size < options_.min_size && !TypeOf(group.device).starts_with("XLA_")) {
        for (const int node : group.nodes)
          result.left_out[node] = "what it could join has fewer ops than min_size";
        continue;
      }
      DropUnusedFills(group.nodes, result);
      if (group.nodes.empty()) continue;
      std::sort(group.nodes.begin(), group.nodes.end(), by_name);
      result.clusters.push_back({std::move(group.nodes), group.device,
                                 std::string(CompileDeviceType(TypeOf(group.device)))});
    }
    std::sort(
        result.clusters.begin(), result.clusters.end(),
        [&](const XlaCluster& a, const XlaCluster& b) { return by_name(a.nodes[0], b.nodes[0]); });
  }

  const CheckedGraph& checked_;
  const Graph& graph_;
  const Topology& topology_;
  const std::vector<int>& devices_;
  const AutoClusterOptions& options_;
  Liveness liveness_;
  ContractionGraph edges_;
  // By vertex.
  std::vector<Group> groups_;
  // By node.
  std::vector<int> vertices_;
  // Of the nodes that may be clustered.
  bool is_on_one_device_ = false;
  // By a group's first node: the CPU whose nodes are in it.
  absl::flat_hash_map<int, int> cpus_;
  int64_t work_ = 0;
};

}  // namespace

absl::StatusOr<Clustering> ClusterChecked(const CheckedGraph& checked, const Topology& topology,
                                          Placement placement, const AutoClusterOptions& options) {
  Clustering result{.placement = std::move(placement)};
  PODSIM_RETURN_IF_ERROR(
      Clusterer(checked, topology, result.placement.devices, options).Run(result));
  return result;
}

}  // namespace podsim
