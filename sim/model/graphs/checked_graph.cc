// Checks a graph in the order in which each step needs the one before: find every node's op, check
// names and edges, sort the nodes, and infer their dtypes in that order. A loop's back edge, from
// NextIteration to Merge, is left out of the sort.
#include "podsim/sim/model/graphs/checked_graph.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

bool IsValidNodeName(std::string_view name) {
  const auto may_begin = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_'; };
  const auto may_follow = [&](char c) { return may_begin(c) || c == '/' || c == '-' || c == '>'; };
  return !name.empty() && may_begin(name[0]) && std::ranges::all_of(name, may_follow);
}

bool IsReplicatedRegion(std::string_view op) {
  return op == "Replicate" || op == "TPUReplicateMetadata";
}

// TensorFlow lets a function be called on any device.
std::shared_ptr<const OpDef> OnAnyDevice(OpDef op) {
  op.kernels = {{.device_type = "DEFAULT"}};
  return std::make_shared<const OpDef>(std::move(op));
}

void AppendToKey(const AttrValue& value, std::string& key) {
  Append(key, "|", value.value.index());
  if (const auto* text = value.get<std::string>()) key += *text;
  if (const auto* number = value.get<int64_t>()) Append(key, *number);
  if (const auto* list = value.get<std::vector<AttrValue>>()) {
    for (const AttrValue& item : *list) AppendToKey(item, key);
  }
}

}  // namespace

class GraphChecker {
 public:
  GraphChecker(const Graph& graph, const Graph& library, const OpTable& table)
      : graph_(graph), library_(library), table_(table), checked_(graph) {}

  absl::StatusOr<CheckedGraph> Run() && {
    if (graph_.size() > limits::kNodes) {
      return Refuse(Reason::kLimitExceeded, "the graph has more nodes than the limit of ",
                    limits::kNodes);
    }
    PODSIM_RETURN_IF_ERROR(FindOps());
    bool is_sorted = true;
    for (int node = 0; node < graph_.size(); ++node) {
      PODSIM_RETURN_IF_ERROR(CheckNameAndEdges(node, is_sorted));
    }
    if (is_sorted) {
      checked_.order_.resize(graph_.size());
      std::iota(checked_.order_.begin(), checked_.order_.end(), 0);
    } else {
      PODSIM_RETURN_IF_ERROR(Sort());
    }
    checked_.signature_numbers_.assign(graph_.size(), Graph::kNone);
    held_dtypes_.resize(graph_.size());
    for (const int node : checked_.order_) PODSIM_RETURN_IF_ERROR(Infer(node));
    // Their back edges have dtypes only now.
    for (const int node : loop_heads_) PODSIM_RETURN_IF_ERROR(Infer(node));
    return std::move(checked_);
  }

 private:
  template <typename... Pieces>
  absl::Status Invalid(int node, const Pieces&... pieces) const {
    return Refuse(Reason::kInvalidGraph, checked_.Describe(node), " ", pieces...);
  }

  absl::Status FindOps() {
    ops_.resize(graph_.op_count());
    std::vector<bool> is_unknown(graph_.op_count());
    for (int node = 0; node < graph_.size(); ++node) {
      const int number = graph_.op_number(node);
      std::shared_ptr<const OpDef>& op = ops_[number];
      if (op == nullptr) {
        const std::string_view name = graph_.op(node);
        if (IsReplicatedRegion(name)) {
          return Refuse(Reason::kUnsupported, checked_.Describe(node),
                        " makes a replicated region, which this step does not take. In C++, call "
                        "ExpandRegions first");
        }
        // A function hides any built-in op of its name.
        const FunctionDef* function = library_.FindFunction(name);
        op = function != nullptr ? OnAnyDevice(function->signature) : table_.Find(name);
        is_unknown[number] = op == nullptr;
        if (op == nullptr) op = OnAnyDevice({.name = std::string(name)});
      }
      if (is_unknown[number] && graph_.kernels(node) == nullptr) return UnknownOp(node);
    }
    return absl::OkStatus();
  }

  absl::Status UnknownOp(int node) const {
    const std::string_view op = graph_.op(node);
    return Refuse(
        Reason::kUnknownOp, Quoted(graph_.name(node)), " has the op ", Quoted(op),
        ", which TensorFlow does not register.", DidYouMean(op, table_.Names()),
        "\n  To declare it, give the node \"kernels\": [\"CPU\", \"GPU\"], or the scenario "
        "\"ops\": {\"",
        Shortened(op, 100), R"(": {"kernels": ["CPU", "GPU"]}}.)");
  }

  absl::Status CheckNameAndEdges(int node, bool& is_sorted) const {
    if (!IsValidNodeName(graph_.name(node))) {
      return Invalid(node,
                     "has a name that TensorFlow refuses: use ASCII letters, digits and . _ / -");
    }
    if (graph_.node_labelled(graph_.label_of(node)) != node) {
      return Invalid(node, "has the name of an earlier node");
    }
    bool after_control = false;
    for (const Graph::Input input : graph_.inputs(node)) {
      const int producer = checked_.producer(input);
      if (producer == Graph::kNone) return Dangling(node, graph_.label(input.label));
      if (after_control && input.output != Graph::kControl) {
        return Invalid(node, "lists the input ", Quoted(graph_.name(producer)),
                       " after a control input; control inputs must come last");
      }
      after_control = input.output == Graph::kControl;
      if (producer >= node && !checked_.IsBackEdge(node, input)) is_sorted = false;
    }
    for (const auto& [name, value] : graph_.attrs(node)) {
      const auto* literal = value.get<std::shared_ptr<const TensorLiteral>>();
      if (literal == nullptr) continue;
      // Planning does not look at values, so a dtype that podsim holds none of is no obstacle.
      const absl::Status status = (*literal)->Validate();
      if (!status.ok() && ReasonOf(status) != Reason::kUnsupported) {
        return WithContext(Cat("the attr ", Quoted(name), " of ", checked_.Describe(node)), status);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Dangling(int node, std::string_view wanted) const {
    constexpr int kMostCompared = 20000;
    std::vector<std::string_view> names;
    for (int other = 0; other < std::min(graph_.size(), kMostCompared); ++other) {
      if (other != node) names.push_back(graph_.name(other));
    }
    return Invalid(node, "takes the input ", Quoted(wanted), ", but no node has that name.",
                   DidYouMean(wanted, names));
  }

  template <typename Visit>
  void ForEachForwardEdge(const Visit& visit) const {
    for (int node = 0; node < graph_.size(); ++node) {
      for (const Graph::Input input : graph_.inputs(node)) {
        if (!checked_.IsBackEdge(node, input)) visit(checked_.producer(input), node);
      }
    }
  }

  // Kahn's topological sort, with ties in list order. A node's consumers are those from
  // `starts[node]` to `starts[node + 1]`.
  absl::Status Sort() {
    std::vector<int> pending(graph_.size());
    std::vector<size_t> starts(graph_.size() + 1);
    ForEachForwardEdge([&](int from, int to) {
      ++pending[to];
      ++starts[from];
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int> consumers(starts.back());
    ForEachForwardEdge([&](int from, int to) {
      --starts[from];
      consumers[starts[from]] = to;
    });

    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int node = 0; node < graph_.size(); ++node) {
      if (pending[node] == 0) ready.push(node);
    }
    while (!ready.empty()) {
      const int node = ready.top();
      ready.pop();
      checked_.order_.push_back(node);
      for (size_t i = starts[node]; i < starts[node + 1]; ++i) {
        const int consumer = consumers[i];
        --pending[consumer];
        if (pending[consumer] == 0) ready.push(consumer);
      }
    }
    return std::ssize(checked_.order_) == graph_.size() ? absl::OkStatus() : Cycle(pending);
  }

  // Each node that is still pending has a pending producer, so following them closes a cycle.
  absl::Status Cycle(const std::vector<int>& pending) const {
    std::vector<int> path;
    std::vector<bool> on_path(graph_.size());
    int node = 0;
    while (pending[node] == 0) ++node;
    while (!on_path[node]) {
      on_path[node] = true;
      path.push_back(node);
      const auto is_from_pending = [&](Graph::Input input) {
        return pending[checked_.producer(input)] > 0 && !checked_.IsBackEdge(node, input);
      };
      const auto inputs = graph_.inputs(node);
      const auto input = std::find_if(inputs.begin(), inputs.end(), is_from_pending);
      PODSIM_CHECK(input != inputs.end());
      node = checked_.producer(*input);
    }
    path.erase(path.begin(), std::find(path.begin(), path.end(), node));
    constexpr size_t kMostShown = 12;
    std::string chain;
    for (size_t i = 0; i < std::min(path.size(), kMostShown); ++i) {
      Append(chain, Quoted(graph_.name(path[i])), " needs ");
    }
    return Refuse(Reason::kCycle, "the graph has a cycle of ", Counted(std::ssize(path), "node"),
                  ": ", chain, path.size() > kMostShown ? "... needs " : "",
                  Quoted(graph_.name(node)),
                  "\n  Only an edge from NextIteration to Merge may close a loop.");
  }

  // Fills `input_types_`, and gives the dtype that the first resource among them holds.
  absl::StatusOr<DType> GatherInputs(int node) {
    input_types_.clear();
    DType held = DType::kUnknown;
    for (const Graph::Input input : graph_.inputs(node)) {
      if (input.output == Graph::kControl) break;
      const int producer = checked_.producer(input);
      TensorType& type = input_types_.emplace_back();
      if (checked_.signature_numbers_[producer] == Graph::kNone) {
        loop_heads_.push_back(node);
        continue;
      }
      const Signature& source = checked_.signature(producer);
      if (!source.op->has_signature) continue;
      if (input.output >= std::ssize(source.outputs)) {
        return Invalid(node, "takes output ", input.output, " of ", checked_.Describe(producer),
                       ", which has ", Counted(std::ssize(source.outputs), "output"));
      }
      type = source.outputs[input.output];
      if (type.dtype == DType::kResource && held == DType::kUnknown) held = held_dtypes_[producer];
    }
    return held;
  }

  // The dtype that the node's own attrs state, or else `held`.
  DType ImpliedDType(int node, DType held) const {
    for (const auto& [name, value] : graph_.attrs(node)) {
      const auto* text = value.get<std::string>();
      const auto* literal = value.get<std::shared_ptr<const TensorLiteral>>();
      if (name == "dtype" && text != nullptr) return ParseDType(*text).value_or(held);
      if (name == "value" && literal != nullptr) return (*literal)->dtype;
    }
    return held;
  }

  // Inference runs once for each distinct op, attrs and input dtypes.
  absl::Status Infer(int node) {
    PODSIM_ASSIGN_OR_RETURN(const DType held, GatherInputs(node));
    const DType implied = ImpliedDType(node, held);
    held_dtypes_[node] = implied;
    const int op_number = graph_.op_number(node);
    key_.assign(reinterpret_cast<const char*>(&op_number), sizeof(op_number));
    key_ += static_cast<char>(implied);
    for (const TensorType type : input_types_) {
      key_ += static_cast<char>(static_cast<int>(type.dtype) + (type.is_ref ? kDTypeCount : 0));
    }
    if (!graph_.attrs(node).empty()) {
      for (const OpDef::Attr& attr : ops_[op_number]->attrs) {
        const AttrValue* value = graph_.attr(node, attr.name);
        key_ += '~';
        if (value != nullptr) AppendToKey(*value, key_);
      }
    }
    const int number = keys_.Intern(key_);
    checked_.signature_numbers_[node] = number;
    const bool is_new = number == checked_.signature_count();
    if (is_new) {
      absl::StatusOr<Signature> signature =
          InferSignature(ops_[op_number], graph_, node, input_types_, implied);
      if (!signature.ok()) return Invalid(node, signature.status().message());
      checked_.signatures_.push_back(*std::move(signature));
    }
    tensors_ += std::ssize(checked_.signatures_[number].outputs);
    if (tensors_ > limits::kGraphTensors) {
      return Refuse(Reason::kLimitExceeded, "the graph has more tensors than the limit of ",
                    limits::kGraphTensors);
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  const Graph& library_;
  const OpTable& table_;
  CheckedGraph checked_;
  std::vector<std::shared_ptr<const OpDef>> ops_;
  std::vector<int> loop_heads_;
  // For a node that gives a resource: the dtype of the variable behind it.
  std::vector<DType> held_dtypes_;
  std::vector<TensorType> input_types_;
  std::string key_;
  StringPool keys_;
  int64_t tensors_ = 0;
};

absl::StatusOr<CheckedGraph> CheckedGraph::Check(const Graph& graph, const OpTable& ops,
                                                 const Graph* library) {
  return GraphChecker(graph, library == nullptr ? graph : *library, ops).Run();
}

bool CheckedGraph::IsBackEdge(int node, Graph::Input input) const {
  const std::string_view op = graph_->op(node);
  if (input.output == Graph::kControl || (op != "Merge" && op != "RefMerge")) return false;
  const std::string_view source = graph_->op(producer(input));
  return source == "NextIteration" || source == "RefNextIteration";
}

std::string CheckedGraph::Describe(int node) const {
  return Cat(Quoted(graph_->name(node)), " (", Shortened(graph_->op(node), 100), ")");
}

}  // namespace podsim
