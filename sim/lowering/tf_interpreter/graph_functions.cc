#include "podsim/sim/lowering/tf_interpreter/graph_functions.h"

#include <bit>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/placement/passes/place_checked.h"

namespace podsim {
namespace {

template <typename T>
absl::StatusOr<T> InFunction(const std::string& name, absl::StatusOr<T> result) {
  if (!result.ok()) return WithContext(Cat("the function ", Quoted(name)), result.status());
  return result;
}

}  // namespace

GraphFunctions::GraphFunctions(const Graph& library, Topology topology, bool soft_placement,
                               int64_t most_ops)
    : library_(library),
      topology_(std::move(topology)),
      soft_placement_(soft_placement),
      most_ops_(most_ops) {}

absl::StatusOr<const GraphFunction*> GraphFunctions::Called(const std::string& name) {
  const auto [entry, is_new] = functions_.try_emplace(name);
  if (is_new) PODSIM_RETURN_IF_ERROR(Prepare(name, entry->second));
  // Looking ahead walks every function, so it is done only each time that the calls have doubled.
  constexpr int64_t kFirstLookAhead = 4096;
  ++calls_;
  const bool looks_ahead =
      calls_ >= kFirstLookAhead && std::has_single_bit(static_cast<uint64_t>(calls_));
  if (looks_ahead) PODSIM_RETURN_IF_ERROR(CheckGrowth());
  return &entry->second;
}

absl::Status GraphFunctions::CheckGrowth() const {
  std::map<std::string, int64_t> known;
  for (const auto& [called, function] : functions_) {
    if (LeastOps(called, known) <= most_ops_) continue;
    return Refuse(Reason::kLimitExceeded, "with its calls, the function ", Quoted(called),
                  " takes more ops than the limit of ", most_ops_);
  }
  return absl::OkStatus();
}

absl::Status GraphFunctions::Prepare(const std::string& name, GraphFunction& function) const {
  const FunctionDef* def = library_.FindFunction(name);
  if (def == nullptr) return Refuse(Reason::kUnknownOp, "the graph has no function ", Quoted(name));
  PODSIM_ASSIGN_OR_RETURN(
      function.def, InFunction(name, InstantiateFunction(*def, library_, topology_.spec().ops)));
  const Graph& graph = function.def.graph;
  PODSIM_ASSIGN_OR_RETURN(
      function.checked,
      InFunction(name, CheckedGraph::Check(graph, topology_.spec().ops, &library_)));
  std::vector<int> wanted;
  for (const std::string& result : function.def.results)
    wanted.push_back(*graph.Find(SplitInput(result).first));
  for (int node = 0; node < graph.size(); ++node) {
    if (function.checked->signature(node).op->is_stateful) wanted.push_back(node);
  }
  function.body.emplace(
      *function.checked, std::move(wanted), [](int, int) { return false; }, [](int) { return -1; });
  return absl::OkStatus();
}

int64_t GraphFunctions::LeastOps(const std::string& name,
                                 std::map<std::string, int64_t>& known) const {
  // A call marks its start and its end.
  const auto [entry, is_new] = known.try_emplace(name, 2);
  const auto function = functions_.find(name);
  if (!is_new || function == functions_.end()) return entry->second;
  const GraphBody& body = *function->second.body;
  // After a Switch, a call may be dead.
  for (int node = 0; node < body.graph().size(); ++node) {
    if (body.graph().op(node).ends_with("Switch")) return entry->second;
  }
  int64_t ops = entry->second;
  for (int node = 0; node < body.graph().size(); ++node) {
    if (!body.is_needed(node) || body.kernel(node) != nullptr) continue;
    const Callees callees = Callees::Of(body.graph(), node, library_);
    if (callees.kind == Callees::Kind::kCall)
      ops = SaturatingAdd(ops, LeastOps(callees.functions[0], known));
  }
  entry->second = ops;
  return ops;
}

absl::StatusOr<const std::vector<int>*> GraphFunctions::PlacementOf(const std::string& name,
                                                                    int caller_device) {
  GraphFunction& function = functions_.at(name);
  const auto [entry, is_new] = function.placements.try_emplace(caller_device);
  if (is_new) {
    const PlaceOptions options{soft_placement_, topology_.full_name(caller_device)};
    PODSIM_ASSIGN_OR_RETURN(Placement placement,
                            InFunction(name, PlaceChecked(*function.checked, topology_, options)));
    entry->second = std::move(placement.devices);
  }
  return &entry->second;
}

const std::vector<int>* GraphFunctions::CompiledPlacementOf(const std::string& name, int device) {
  GraphFunction& function = functions_.at(name);
  const size_t nodes = function.def.graph.size();
  return &function.compiled_placements.try_emplace(device, nodes, device).first->second;
}

}  // namespace podsim
