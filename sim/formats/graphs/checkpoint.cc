// A saver restores a variable by assigning it an output of RestoreV2, whose inputs say which tensor
// of the checkpoint that is, and which part of it. This follows those edges, and runs nothing.

#include "podsim/sim/formats/graphs/checkpoint.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>

#include "absl/status/statusor.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/graphs/checkpoint_bundle.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/graphs/functions.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

// Where an input comes from, through identities.
std::pair<int, int> Origin(const Graph& graph, int node, size_t input) {
  std::pair<int, int> origin = {Graph::kNone, 0};
  // Identities may form a cycle.
  for (int steps = 0; steps < graph.size() && input < graph.inputs(node).size(); ++steps) {
    const auto edge = graph.inputs(node)[input];
    node = graph.node_labelled(edge.label);
    origin = {node, edge.output};
    if (node == Graph::kNone || graph.op(node) != "Identity") break;
    input = 0;
  }
  return origin;
}

struct RestoredVariable {
  int node = 0;
  std::string key;
  // Empty for the whole tensor.
  std::string slice;
};

// Those of the constant that feeds an input. In a TensorProto, the last stands for any after it.
std::vector<std::string> StringsOfInput(const Graph& graph, int node, size_t input) {
  const int constant = Origin(graph, node, input).first;
  if (constant == Graph::kNone) return {};
  return NodeAttrs(graph, constant).Texts("_strings");
}

// Each node that is assigned an output of a RestoreV2.
std::vector<RestoredVariable> Restored(const Graph& graph) {
  struct Requests {
    std::vector<std::string> keys;
    std::vector<std::string> slices;
  };
  std::map<int, Requests> requests;
  std::vector<RestoredVariable> restored;
  for (int node = 0; node < graph.size(); ++node) {
    if (graph.op(node) != "AssignVariableOp" && graph.op(node) != "Assign") continue;
    const int variable = Origin(graph, node, 0).first;
    const auto [source, output] = Origin(graph, node, 1);
    if (variable == Graph::kNone || source == Graph::kNone || graph.op(source) != "RestoreV2")
      continue;
    if (!requests.contains(source))
      requests[source] = {StringsOfInput(graph, source, 1), StringsOfInput(graph, source, 2)};
    const auto& [keys, slices] = requests[source];
    if (output < 0 || output >= std::ssize(keys)) continue;
    const std::string slice =
        slices.empty() ? "" : slices[std::min<size_t>(output, slices.size() - 1)];
    restored.push_back({variable, keys[output], slice});
  }
  return restored;
}

// TensorFlow 2 restores in a function, whose args are the variables that the call passes it.
void AddRestoredByCall(const Graph& graph, int call, const fs::path& prefix,
                       std::vector<RestoredVariable>& restored) {
  const Callees callees = Callees::Of(graph, call, graph);
  for (const std::string& name : callees.functions) {
    const FunctionDef* def = graph.FindFunction(name);
    const absl::StatusOr<FunctionGraph> function = def == nullptr
                                                       ? absl::NotFoundError("it is not there")
                                                       : InstantiateFunction(*def, graph, {});
    if (!function.ok()) {
      throw BadInput(
          {.file = prefix.parent_path().parent_path().string()},
          Cat("cannot read the function that restores variables: ", function.status().message()));
    }
    for (const auto& [arg, key, slice] : Restored(function->graph)) {
      const int variable = arg < function->args ? Origin(graph, call, arg).first : Graph::kNone;
      if (variable != Graph::kNone) restored.push_back({variable, key, slice});
    }
  }
}

}  // namespace

std::vector<std::pair<std::string, Tensor>> LoadVariables(const Graph& graph,
                                                          const std::string& restore,
                                                          const fs::path& prefix) {
  std::vector<RestoredVariable> restored = Restored(graph);
  if (const std::optional<int> call = graph.Find(SplitInput(restore).first))
    AddRestoredByCall(graph, *call, prefix, restored);
  std::vector<std::pair<std::string, Tensor>> variables;
  if (restored.empty()) return variables;
  CheckpointBundle bundle(prefix);
  for (const auto& [node, key, slice] : restored)
    variables.emplace_back(graph.name(node), bundle.Read(key, slice));
  return variables;
}

}  // namespace podsim
