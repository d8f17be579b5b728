#include "podsim/sim/placement/passes/resource_devices.h"

#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/graphs/functions.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/placement/passes/op_traits.h"

namespace podsim {
namespace {

class ResourceInference {
 public:
  ResourceInference(const Graph& graph, const Topology& topology)
      : library_(graph), ops_(topology.spec().ops) {}

  // Passes one handle, which starts at `node`, on to whatever takes it.
  void Follow(const Graph& graph, int node, int device) {
    std::vector<std::tuple<const Graph*, int, int>> handles = {{&graph, node, 0}};
    while (!handles.empty()) {
      const auto [scope, producer, output] = handles.back();
      handles.pop_back();
      const auto [entry, is_new] = seen_.emplace(scope, producer, output, device);
      if (!is_new) continue;
      const auto [begin, end] = UsesIn(*scope).equal_range({producer, output});
      for (auto use = begin; use != end; ++use) {
        const auto [consumer, position] = use->second;
        const Callees callees = Callees::Of(*scope, consumer, library_);
        if (IsSwitchOp(scope->op(consumer))) handles.emplace_back(scope, consumer, 1);
        if (OpTraits::Of(scope->op(consumer)).forwards) handles.emplace_back(scope, consumer, 0);
        if (callees.kind == Callees::Kind::kLoop || scope->op(consumer) == "IdentityN")
          handles.emplace_back(scope, consumer, position);
        for (const std::string& name : callees.functions) {
          const FunctionGraph* body = BodyOf(name);
          const int arg = position - callees.first_arg();
          if (body == nullptr || arg < 0 || arg >= body->args) continue;
          found[name][std::string(body->graph.name(arg))].insert(device);
          handles.emplace_back(&body->graph, arg, 0);
        }
      }
    }
  }

  ResourceDevices found;

 private:
  // From a producer and its output to a consumer and its input.
  using Uses = std::multimap<std::pair<int, int>, std::pair<int, int>>;

  const Uses& UsesIn(const Graph& graph) {
    const auto [entry, is_new] = uses_.try_emplace(&graph);
    Uses& uses = entry->second;
    if (!is_new) return uses;
    for (int node = 0; node < graph.size(); ++node) {
      const auto inputs = graph.inputs(node);
      for (int position = 0; position < std::ssize(inputs); ++position) {
        const Graph::Input input = inputs[position];
        uses.insert({{graph.node_labelled(input.label), input.output}, {node, position}});
      }
    }
    return uses;
  }

  const FunctionGraph* BodyOf(const std::string& name) {
    const FunctionDef* function = library_.FindFunction(name);
    if (function == nullptr) return nullptr;
    if (!bodies_.contains(name)) bodies_[name] = InstantiateFunction(*function, library_, ops_);
    return bodies_[name].ok() ? &*bodies_[name] : nullptr;
  }

  const Graph& library_;
  const OpTable& ops_;
  std::map<std::string, absl::StatusOr<FunctionGraph>> bodies_;
  std::map<const Graph*, Uses> uses_;
  std::set<std::tuple<const Graph*, int, int, int>> seen_;
};

}  // namespace

ResourceDevices InferResourceDevices(const Graph& graph, const Topology& topology,
                                     const Placement& placement) {
  ResourceInference inference(graph, topology);
  for (int node = 0; node < graph.size() && !graph.functions().empty(); ++node) {
    if (graph.op(node) == "VarHandleOp") inference.Follow(graph, node, placement.devices[node]);
  }
  return std::move(inference.found);
}

}  // namespace podsim
