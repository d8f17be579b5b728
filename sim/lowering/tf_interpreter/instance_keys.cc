#include "podsim/sim/lowering/tf_interpreter/instance_keys.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/graphs/functions.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {
namespace {

// A collective's device, and its group key if that is a constant.
using KeyCounter = std::pair<DeviceRef, std::vector<double>>;
// By the node that gives an instance key.
using KeySources = std::map<int, KeyCounter>;

// Follows instance keys back from the collectives, through the args of functions.
class KeySearch {
 public:
  KeySearch(const Graph& library, const OpTable& ops) : library_(library), ops_(ops) {}

  KeySources In(const Graph& graph, int depth) {
    constexpr size_t kGroupKeyInput = 2;
    constexpr size_t kInstanceKeyInput = 3;
    KeySources sources;
    for (int node = 0; node < graph.size(); ++node) {
      const auto inputs = graph.inputs(node);
      const auto producer = [&](size_t i) {
        return i < inputs.size() ? graph.node_labelled(inputs[i].label) : Graph::kNone;
      };
      const bool is_collective =
          graph.op(node) == "CollectiveReduceV2" || graph.op(node) == "CollectiveGatherV2";
      if (is_collective && graph.device(node) != DeviceRef()) {
        sources[producer(kInstanceKeyInput)] = {graph.device(node),
                                                ValuesOfConstant(graph, producer(kGroupKeyInput))};
      }
      const Callees callees = Callees::Of(graph, node, library_);
      for (const std::string& function : callees.functions) {
        for (const auto& [arg, counter] : ArgsOf(function, depth + 1))
          sources[producer(callees.first_arg() + arg)] = counter;
      }
    }
    sources.erase(Graph::kNone);
    return sources;
  }

 private:
  static std::vector<double> ValuesOfConstant(const Graph& graph, int node) {
    const TensorLiteral* literal =
        node == Graph::kNone ? nullptr : NodeAttrs(graph, node).Literal("value");
    if (literal == nullptr || Product(literal->shape) != 1) return {};
    return literal->Materialize().value_or(Tensor()).ToDoubles();
  }

  // A function that is malformed, or nested too deeply, is refused when it is called.
  const KeySources& ArgsOf(const std::string& name, int depth) {
    const auto [entry, is_new] = args_.try_emplace(name);
    const FunctionDef* function = library_.FindFunction(name);
    if (!is_new || function == nullptr || depth > limits::kNesting) return entry->second;
    if (const auto body = InstantiateFunction(*function, library_, ops_); body.ok()) {
      KeySources sources = In(body->graph, depth);
      sources.erase(sources.lower_bound(body->args), sources.end());
      entry->second = std::move(sources);
    }
    return entry->second;
  }

  const Graph& library_;
  const OpTable& ops_;
  std::map<std::string, KeySources> args_;
};

}  // namespace

std::map<int, Tensor> MakeInstanceKeys(const Graph& graph, const OpTable& ops) {
  // Far from the constant keys that a graph may have too.
  constexpr int32_t kFirstKey = 1 << 30;
  absl::flat_hash_map<KeyCounter, int32_t> counts;
  std::map<int, Tensor> keys;
  for (const auto& [node, counter] : KeySearch(graph, ops).In(graph, /*depth=*/0)) {
    if (graph.op(node) != "Placeholder") continue;
    int32_t& count = counts[counter];
    keys[node] = *Tensor::Of<int32_t>({}, {kFirstKey + count});
    ++count;
  }
  return keys;
}

}  // namespace podsim
