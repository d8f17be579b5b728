#include "podsim/sim/model/graphs/functions.h"

#include <memory>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

bool IsOneTensor(const OpDef& op, size_t output) {
  const auto& arg = op.outputs[output];
  if (arg.count_attr >= 0) return false;
  return arg.type_attr < 0 || op.attrs[arg.type_attr].kind == OpDef::Attr::Kind::kType;
}

// Turns "node:output_name:index" into "node:number".
class InputNames {
 public:
  InputNames(const FunctionDef& function, const Graph& library, const OpTable& ops)
      : library_(library), ops_(ops) {
    for (const NodeDef& node : function.body) op_of_[node.name] = node.op;
  }

  absl::StatusOr<std::string> Resolve(const std::string& input) const {
    const std::vector<std::string_view> parts = Split(input, ':');
    if (parts.size() != 3 || !op_of_.contains(ToAbsl(parts[0]))) return input;
    const std::string& name = op_of_.at(ToAbsl(parts[0]));
    const FunctionDef* function = library_.FindFunction(name);
    const std::shared_ptr<const OpDef> built_in = ops_.Find(name);
    const OpDef* op = function != nullptr ? &function->signature : built_in.get();
    int64_t number = ParseInt(parts[2]).value_or(0);
    const bool has_several_outputs = op != nullptr && op->outputs.size() > 1;
    if (!has_several_outputs) return Cat(parts[0], ":", number);
    // Counts the outputs before the named one. Each must be one tensor, since the length of a list
    // depends on the node's attrs.
    for (size_t i = 0;; ++i) {
      const bool has_name = i < op->output_names.size();
      if (has_name && op->output_names[i] == parts[1]) break;
      if (!has_name || !IsOneTensor(*op, i)) {
        return Refuse(Reason::kUnsupported, "podsim cannot tell which output of ", name, " is ",
                      Quoted(input));
      }
      ++number;
    }
    return Cat(parts[0], ":", number);
  }

 private:
  const Graph& library_;
  const OpTable& ops_;
  absl::flat_hash_map<std::string, std::string> op_of_;
};

}  // namespace

absl::StatusOr<FunctionGraph> InstantiateFunction(const FunctionDef& function, const Graph& library,
                                                  const OpTable& ops) {
  FunctionGraph made{.args = static_cast<int>(function.args.size())};
  if (!function.signature.attrs.empty() ||
      function.args.size() != function.signature.inputs.size()) {
    return Refuse(Reason::kUnsupported, "the function ", Quoted(function.signature.name),
                  " takes dtypes as attrs, and podsim runs only functions of fixed dtypes");
  }
  for (int i = 0; i < made.args; ++i) {
    made.graph.Add({.name = function.args[i],
                    .op = "_Arg",
                    .attrs = {{"T", {std::string(NameOf(function.signature.inputs[i].dtype))}}}});
  }
  const InputNames names(function, library, ops);
  for (NodeDef node : function.body) {
    for (std::string& input : node.inputs) {
      PODSIM_ASSIGN_OR_RETURN(input, names.Resolve(input));
    }
    made.graph.Add(std::move(node));
  }
  for (const std::string& result : function.results) {
    PODSIM_ASSIGN_OR_RETURN(auto resolved, names.Resolve(result));
    made.results.push_back(std::move(resolved));
    if (!made.graph.Find(SplitInput(made.results.back()).first)) {
      return Refuse(Reason::kInvalidGraph, "the function ", Quoted(function.signature.name),
                    " returns ", Quoted(result), ", which it does not have");
    }
  }
  return made;
}

Callees Callees::Of(const Graph& graph, int node, const Graph& library) {
  std::string_view op = graph.op(node);
  if (const FunctionDef* function = library.FindFunction(op))
    return function->is_opaque ? Callees() : Callees{Kind::kCall, {std::string(op)}};
  const auto named = [&](const char* key) { return NodeAttrs(graph, node).Text(key).value_or(""); };
  if (op == "PartitionedCall" || op == "StatefulPartitionedCall")
    return {Kind::kCall, {named("f")}};
  Consume(op, "Stateless");
  if (op == "If") return {Kind::kBranch, {named("then_branch"), named("else_branch")}};
  if (op == "Case") return {Kind::kBranch, NodeAttrs(graph, node).Texts("branches")};
  return op == "While" ? Callees{Kind::kLoop, {named("cond"), named("body")}} : Callees();
}

}  // namespace podsim
