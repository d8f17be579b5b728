// TensorFlow's auto-clustering for XLA. Each node that XLA can compile starts as a group of its
// own, and groups then grow by contracting the edges between them. An edge is contracted unless:
//
// - that would close a cycle, through a node outside or round a loop;
// - its ends run under different conditions, or on devices that cannot share a cluster;
// - the cluster would read a variable after writing one; or
// - it would have to wait for an input from another device.
//
// Contraction is greedy, so its order decides the result, and follows TensorFlow's. Groups that end
// up large enough are the clusters.
//
// A *node* here is an index into the Graph, and a *vertex* one into the ContractionGraph. The
// vertices are a source, a sink, the nodes in topological order, and then one for each loop.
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

bool Intersect(const Writers& a, const Writers& b) {
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if ((a[i] & b[i]) != 0) return true;
  }
  return false;
}

Writers OnlyWriter(size_t number) {
  constexpr size_t kWordBits = 64;
  Writers writers((number / kWordBits) + 1);
  writers.back() = uint64_t{1} << (number % kWordBits);
  return writers;
}

// Most nodes have the same writers before them as an input does, so they share the set. Null is
// the empty one.
using SharedWriters = std::shared_ptr<const Writers>;

SharedWriters UnionOf(const SharedWriters& a, const SharedWriters& b) {
  if (b == nullptr || b == a) return a;
  if (a == nullptr) return b;
  auto both = std::make_shared<Writers>(*a);
  AddAll(*both, *b);
  return both;
}

bool OnlyReadsVariable(std::string_view op) {
  return op == "ReadVariableOp" || op == "ResourceGather" || op == "VarIsInitializedOp" ||
         op == "VariableShape";
}

// Which edges a pass over the graph contracts.
enum class ContractionPass : uint8_t {
  // Those into ops such as Shape, so that a small result leaves a cluster in place of a large one.
  kIntoMetadataOps,
  // All but those into a NoOp that ends the graph, which would tie unrelated clusters together.
  kExceptIntoFinalNoOps,
  kAll,
};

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
    PODSIM_CHECK(std::ssize(devices_) == graph_.size());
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
    for (const ContractionPass pass :
         {ContractionPass::kIntoMetadataOps, ContractionPass::kExceptIntoFinalNoOps,
          ContractionPass::kAll}) {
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
    // Its own nodes that write variables, and those anywhere that come before its reads.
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
    const Callees callees = Callees::Of(graph_, node, graph_);
    if (callees.kind != Callees::Kind::kNone)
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

  // Seen from outside, a loop is one vertex: edges into an Enter and out of an Exit end there.
  int VertexOrLoop(int node, std::string_view border_op) const {
    const int frame = liveness_.frames[node];
    const bool is_border = graph_.op(node).ends_with(border_op) && frame > 0;
    return is_border ? kFirstNode + graph_.size() + frame - 1 : vertices_[node];
  }

  void AddEdges() {
    edges_.Insert(kSource, kSink);
    for (const int node : checked_.order()) {
      for (const Graph::Input input : graph_.inputs(node)) {
        if (checked_.IsBackEdge(node, input)) continue;
        edges_.Insert(VertexOrLoop(checked_.producer(input), "Exit"), VertexOrLoop(node, "Enter"));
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
    // By node: the writers that it follows, and itself if it is one.
    std::vector<SharedWriters> writers_so_far(graph_.size());
    size_t writer_count = 0;
    for (const int node : checked_.order()) {
      SharedWriters& own = writers_so_far[node];
      for (const Graph::Input input : graph_.inputs(node))
        own = UnionOf(own, writers_so_far[checked_.producer(input)]);
      Group& group = groups_[vertices_[node]];
      if (group.nodes.empty() || !Touches(node, DType::kResource)) continue;
      group.variables_on = devices_[node];
      const std::string_view op = graph_.op(node);
      if (op == "Identity") continue;
      const bool reads = op != "AssignVariableOp";
      if (reads && own != nullptr) group.before_reads = *own;
      if (OnlyReadsVariable(op)) continue;
      group.writers = OnlyWriter(writer_count);
      ++writer_count;
      own = UnionOf(own, std::make_shared<const Writers>(group.writers));
    }
  }

  // A CPU's nodes may join a GPU's, unless they use its variables.
  std::optional<int> SharedDevice(const Group& a, const Group& b) const {
    int device = a.device;
    if (a.device != b.device) {
      const std::string& a_type = TypeOf(a.device);
      const std::string& b_type = TypeOf(b.device);
      const bool are_cpu_and_gpu =
          (a_type == "CPU" && b_type == "GPU") || (a_type == "GPU" && b_type == "CPU");
      if (!are_cpu_and_gpu) return std::nullopt;
      if (b_type == "GPU") device = b.device;
    }
    const std::optional<int> a_cpu = CpuOf(a);
    const bool have_different_cpus = a_cpu && CpuOf(b).value_or(*a_cpu) != *a_cpu;
    const bool keeps_variables =
        a.variables_on.value_or(device) == device && b.variables_on.value_or(device) == device;
    if (have_different_cpus || !keeps_variables) return std::nullopt;
    return device;
  }

  std::optional<int> CpuOf(const Group& group) const {
    if (!options_.cpu_global_jit) return std::nullopt;
    const auto found = cpus_.find(group.nodes[0]);
    if (found != cpus_.end()) return found->second;
    return TypeOf(group.device) == "CPU" ? std::optional(group.device) : std::nullopt;
  }

  bool SuitsPass(int to, ContractionPass pass) const {
    const std::vector<int>& nodes = groups_[to].nodes;
    const bool is_one_node = nodes.size() == 1;
    switch (pass) {
      case ContractionPass::kIntoMetadataOps:
        return is_one_node && OpTraits::Of(graph_.op(nodes[0])).is_metadata;
      case ContractionPass::kExceptIntoFinalNoOps: {
        const bool is_final_no_op = is_one_node && graph_.op(nodes[0]) == "NoOp" &&
                                    edges_.successors(to) == std::vector{kSink};
        return !is_final_no_op;
      }
      case ContractionPass::kAll:
        break;
    }
    return true;
  }

  bool MayJoin(const Group& from, int to) {
    const Group& group = groups_[to];
    if (from.condition != group.condition || !SharedDevice(from, group)) return false;
    const bool reads_after_write =
        Intersect(from.writers, group.before_reads) || Intersect(group.writers, from.before_reads);
    if (reads_after_write) return false;
    if (is_on_one_device_) return true;
    // The joined cluster would have to wait for another device.
    const std::vector<int>& inputs = edges_.predecessors(to);
    work_ += std::ssize(inputs);
    return std::all_of(inputs.begin(), inputs.end(), [&](int input) {
      return groups_[input].nodes.empty() ||
             (SharedDevice(group, groups_[input]) && SharedDevice(from, groups_[input]));
    });
  }

  // Contracts what it can of the edges that leave a vertex.
  void ContractFrom(int from, ContractionPass pass) {
    if (groups_[from].nodes.empty()) return;
    // A copy, since contracting changes the list.
    const std::vector<int> successors = edges_.successors(from);
    for (const int to : successors) {
      if (IsTooMuchWork()) return;
      const bool is_other_group = to != from && !groups_[to].nodes.empty();
      if (!is_other_group || !SuitsPass(to, pass) || !MayJoin(groups_[from], to)) continue;
      const std::optional<int> kept = edges_.Contract(from, to);
      if (!kept) continue;
      MergeGroups(from, to, *kept);
      from = *kept;
    }
  }

  // `kept` is the one of the two vertices that stands for both.
  void MergeGroups(int from, int to, int kept) {
    const std::optional<int> device = SharedDevice(groups_[from], groups_[to]);
    PODSIM_CHECK(device.has_value());
    std::optional<int> cpu = CpuOf(groups_[from]);
    if (!cpu) cpu = CpuOf(groups_[to]);
    PODSIM_CHECK(kept == from || kept == to);
    Group& group = groups_[kept];
    Group gone = std::exchange(groups_[kept == to ? from : to], {});
    // Copying the shorter list keeps the total cost near linear.
    if (gone.nodes.size() > group.nodes.size()) std::swap(gone.nodes, group.nodes);
    group.nodes.insert(group.nodes.end(), gone.nodes.begin(), gone.nodes.end());
    PODSIM_CHECK(group.condition == gone.condition);
    group.device = *device;
    if (cpu) cpus_[group.nodes[0]] = *cpu;
    if (gone.variables_on) group.variables_on = device;
    AddAll(group.writers, gone.writers);
    AddAll(group.before_reads, gone.before_reads);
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
