// TensorFlow marks a TPU computation in a flat graph: its nodes share a `_tpu_replicate` attr with
// a TPUReplicateMetadata, and tensors enter by TPUReplicatedInput and leave by TPUReplicatedOutput.
// Each such cluster becomes one Replicate node, with the marked nodes for its body.
#include "podsim/sim/replication/internal/tpu_clusters.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor_literal.h"
#include "podsim/sim/replication/regions/region.h"

namespace podsim {
namespace {

class Clusters {
 public:
  explicit Clusters(const Graph& graph) : graph_(graph) {}

  absl::StatusOr<Graph> Run() && {
    for (int node = 0; node < graph_.size(); ++node) {
      if (graph_.op(node) == "TPUReplicateMetadata") PODSIM_RETURN_IF_ERROR(Begin(node));
    }
    for (int node = 0; node < graph_.size(); ++node) {
      if (graph_.op(node) == "TPUReplicatedOutput") PODSIM_RETURN_IF_ERROR(AddOutput(node));
    }
    std::vector<NodeDef> outer;
    for (int node = 0; node < graph_.size(); ++node) {
      if (graph_.op(node) == "TPUReplicateMetadata" || graph_.op(node).starts_with("TPUReplicated"))
        continue;
      if (Draft* draft = DraftOf(node)) {
        AddToBody(node, *draft);
      } else {
        outer.push_back(graph_.Def(node));
        PODSIM_RETURN_IF_ERROR(Redirect(outer.back()));
      }
    }
    Graph result = graph_.WithoutNodes();
    for (NodeDef& node : outer) result.Add(std::move(node));
    for (auto& [cluster, draft] : drafts_) {
      for (ReplicatedRegion::Arg& arg : draft.region.args) {
        for (std::string& input : arg.inputs) PODSIM_RETURN_IF_ERROR(Redirect(input));
      }
      PODSIM_RETURN_IF_ERROR(Redirect(draft.node));
      draft.node.region = std::make_shared<const ReplicatedRegion>(std::move(draft.region));
      result.Add(std::move(draft.node));
    }
    return result;
  }

 private:
  struct Draft {
    NodeDef node;
    ReplicatedRegion region;
    // By outer tensor.
    std::map<std::string, std::string> arg_names;
  };

  struct ClusterOutput {
    Draft* draft;
    // The output of the Replicate node that is replica 0's. The other replicas' follow it.
    int first;
  };

  Draft* DraftOf(std::optional<int> node) {
    const auto found =
        drafts_.find(node ? NodeAttrs(graph_, *node).Text("_tpu_replicate").value_or("") : "");
    return found == drafts_.end() ? nullptr : &found->second;
  }
  std::optional<int> Producer(const std::string& input) const {
    return graph_.Find(SplitInput(input).first);
  }

  absl::Status Begin(int metadata) {
    const NodeAttrs attrs(graph_, metadata);
    const std::string cluster = attrs.Text("_tpu_replicate").value_or("");
    const int64_t replicas = attrs.Integer("num_replicas").value_or(0);
    const int64_t cores = attrs.Integer("num_cores_per_replica").value_or(1);
    if (cluster.empty() || drafts_.contains(cluster) || std::min(replicas, cores) < 1 ||
        std::max(replicas, cores) > limits::kDevices) {
      return Refuse(Reason::kInvalidRegion, Quoted(graph_.name(metadata)),
                    " needs a _tpu_replicate of its own, and counts of replicas and cores");
    }
    Draft& draft = drafts_[cluster];
    draft.node = graph_.Def(metadata);
    draft.region = {.replicas = static_cast<int>(replicas), .cores_per_replica = cores};
    draft.node.name = graph_.Find(cluster) ? Cat(cluster, "/replicate") : cluster;
    draft.node.op = "Replicate";
    return absl::OkStatus();
  }

  // Returns the number of replica 0's output.
  static int Export(Draft& draft, const std::string& tensor) {
    draft.region.outputs.push_back(tensor);
    return (static_cast<int>(draft.region.outputs.size()) - 1) * draft.region.replicas;
  }

  absl::Status AddOutput(int node) {
    const NodeDef def = graph_.Def(node);
    Draft* draft = def.inputs.empty() ? nullptr : DraftOf(Producer(def.inputs[0]));
    if (draft == nullptr)
      return Refuse(Reason::kInvalidRegion, Quoted(def.name),
                    " takes a tensor that is in no TPU cluster");
    outputs_[node] = {draft, Export(*draft, def.inputs[0])};
    draft->region.aliases.emplace_back(def.name, outputs_[node].first / draft->region.replicas);
    return absl::OkStatus();
  }

  void AddToBody(int node, Draft& draft) {
    NodeDef def = graph_.Def(node);
    std::vector<std::string> inputs;
    for (const std::string& input : def.inputs) {
      const std::optional<int> producer = Producer(input);
      if (producer && graph_.op(*producer) == "TPUReplicateMetadata") continue;
      if (!producer || DraftOf(producer) == &draft) {
        inputs.push_back(input);
      } else if (input.starts_with('^')) {
        draft.node.inputs.push_back(input);
      } else {
        inputs.push_back(ArgFor(input, *producer, draft));
      }
    }
    def.inputs = std::move(inputs);
    // TensorFlow 1 names a logical core as a device of its own type.
    constexpr std::string_view kCore = "TPU_REPLICATED_CORE:";
    const size_t core = RequestOf(def).find(kCore);
    def.device = core == std::string_view::npos
                     ? std::string()
                     : Cat("TPU_REPLICATED_CORE_", RequestOf(def).substr(core + kCore.size()));
    draft.region.body.push_back(std::move(def));
  }

  // Any other outer tensor goes to every replica.
  const std::string& ArgFor(const std::string& input, int producer, Draft& draft) {
    const auto [entry, is_new] =
        draft.arg_names.try_emplace(input, absl::StrReplaceAll(input, {{":", "_"}}));
    if (!is_new) return entry->second;
    ReplicatedRegion::Arg arg{entry->second, {input}, true};
    if (graph_.op(producer) == "TPUReplicatedInput") {
      arg.inputs = graph_.Def(producer).inputs;
      std::erase_if(arg.inputs, [](const std::string& each) { return each.starts_with('^'); });
      arg.is_packed = NodeAttrs(graph_, producer).Flag("is_packed").value_or(false);
    }
    draft.region.args.push_back(std::move(arg));
    return entry->second;
  }

  // Makes an input that comes from a cluster come from its Replicate node.
  absl::Status Redirect(std::string& input) {
    const std::optional<int> producer = Producer(input);
    const auto output = outputs_.find(producer.value_or(Graph::kNone));
    const bool is_replicated_output = output != outputs_.end();
    Draft* draft = is_replicated_output ? output->second.draft : DraftOf(producer);
    if (draft == nullptr) return absl::OkStatus();
    const int number = SplitInput(input).second;
    if (number == Graph::kControl) {
      input = Cat("^", draft->node.name);
      return absl::OkStatus();
    }
    // With one replica, a tensor may also leave the body directly.
    const int replicas = draft->region.replicas;
    const bool names_a_replica = is_replicated_output ? number < replicas : replicas == 1;
    if (!names_a_replica) {
      return Refuse(Reason::kInvalidRegion, Quoted(input), " leaves the TPU cluster ",
                    Quoted(draft->node.name),
                    ", and is no replica's output of a TPUReplicatedOutput");
    }
    const int node_output =
        is_replicated_output ? output->second.first + number : Export(*draft, input);
    input = Cat(draft->node.name, ":", node_output);
    return absl::OkStatus();
  }

  absl::Status Redirect(NodeDef& node) {
    for (std::string& input : node.inputs) PODSIM_RETURN_IF_ERROR(Redirect(input));
    // It stands for the text of any error in compiling, and a run that has one is refused.
    if (node.op == "TPUCompilationResult") {
      node.op = "Const";
      node.attrs = {
          {"value",
           {std::make_shared<const TensorLiteral>(TensorLiteral{.dtype = DType::kString})}}};
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  std::map<std::string, Draft> drafts_;
  // By TPUReplicatedOutput.
  std::map<int, ClusterOutput> outputs_;
};

}  // namespace

absl::StatusOr<Graph> ClusterTpuNodes(const Graph& graph) { return Clusters(graph).Run(); }

}  // namespace podsim
