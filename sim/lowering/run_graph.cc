#include "podsim/sim/lowering/run_graph.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/kernels/primitives/difference.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/tf_interpreter/graph_findings.h"
#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/instance_keys.h"
#include "podsim/sim/lowering/tf_interpreter/interpreter.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"
#include "podsim/sim/lowering/tf_interpreter/trace_code.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/graphs/checked_graph.h"
#include "podsim/sim/model/graphs/signature.h"
#include "podsim/sim/placement/clustering.h"
#include "podsim/sim/placement/passes/cluster_checked.h"
#include "podsim/sim/placement/passes/place_checked.h"
#include "podsim/sim/replication/regions/expansion.h"
#include "podsim/sim/runtime/executor/execution.h"
#include "podsim/sim/runtime/simulation/deadlock.h"
#include "podsim/sim/runtime/simulation/simulation.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// `read(piece)` gives each piece's data.
template <typename Read>
absl::StatusOr<Tensor> Whole(const GraphValue& value, const Read& read) {
  if (!value.pieces[0].tile) return read(value.pieces[0]);
  std::vector<Tile> tiles;
  Tensors parts;
  for (const Piece& piece : value.pieces) {
    tiles.push_back(*piece.tile);
    parts.push_back(read(piece));
  }
  return CallKernel([&] { return Assemble(value.shape, tiles, parts); });
}

class GraphRun {
 public:
  GraphRun(Cluster& cluster, const Graph& graph, const GraphRunOptions& options)
      : cluster_(cluster), topology_(cluster.topology()), graph_(&graph), options_(options) {}

  absl::StatusOr<GraphResult> Run() && {
    if (HasRegions(*graph_)) {
      PODSIM_ASSIGN_OR_RETURN(expansion_, Expand(*graph_, topology_, {.tpu = options_.tpu}));
      graph_ = &expansion_->graph;
      result_.warnings = expansion_->warnings;
    }
    PODSIM_ASSIGN_OR_RETURN(const CheckedGraph checked,
                            CheckedGraph::Check(*graph_, topology_.spec().ops));
    PODSIM_ASSIGN_OR_RETURN(Placement placement, PlaceChecked(checked, topology_, options_.place));
    result_.warnings.insert(result_.warnings.end(), placement.warnings.begin(),
                            placement.warnings.end());
    InterpreterInput input{checked, topology_, options_, placement.devices,
                           expansion_ ? &*expansion_ : nullptr};
    PODSIM_RETURN_IF_ERROR(AddClusters(placement, input));
    PODSIM_RETURN_IF_ERROR(AddFeeds(input));
    const std::vector<std::string>& fetch =
        options_.fetch.empty() ? graph_->extras.results : options_.fetch;
    for (const std::string& tensor : fetch) {
      PODSIM_ASSIGN_OR_RETURN(const auto place, Find(checked, tensor, "fetch"));
      input.fetches.push_back(place);
    }
    PODSIM_ASSIGN_OR_RETURN(const Interpretation run, Interpret(input));
    if (!run.stalled_ops.empty())
      return ReportDeadlock(cluster_.simulation().engine, run.stalled_ops);
    for (size_t i = 0; i < fetch.size(); ++i) {
      if (input.fetches[i].second >= 0)
        PODSIM_RETURN_IF_ERROR(CheckFetched(run, run.fetched[i], fetch[i]));
    }
    PODSIM_RETURN_IF_ERROR(Simulate(run, fetch, input));
    FindRaces(run, result_);
    ListShapeOnlyOps(run.trace);
    WarnOfUnknownShapes(run.trace);
    result_.compiles = run.compiles;
    result_.uncosted_ops = run.uncosted;
    return std::move(result_);
  }

 private:
  absl::Status AddClusters(Placement& placement, InterpreterInput& input) const {
    const CompileOptions& compile = options_.compile;
    bool uses_xla_devices = false;
    for (int node = 0; node < graph_->size(); ++node) {
      if (!topology_.device(placement.devices[node]).type().starts_with("XLA_")) continue;
      uses_xla_devices = true;
      if (compile.xla_devices) break;
      return WithNodes(Refuse(Reason::kNoMatchingDevice, input.checked.Describe(node), " is on ",
                              topology_.ShortName(placement.devices[node]),
                              ", and XLA_* devices are off\n  Turn them on with \"compile\": "
                              "{\"xla_devices\": true}."),
                       {std::string(graph_->name(node))});
    }
    if (!compile.auto_cluster && !uses_xla_devices) return absl::OkStatus();
    PODSIM_ASSIGN_OR_RETURN(const Clustering found,
                            ClusterChecked(input.checked, topology_, placement,
                                           {.min_size = compile.min_size,
                                            .cpu_global_jit = compile.cpu_global_jit,
                                            .global_jit = compile.auto_cluster}));
    input.clusters.assign(graph_->size(), -1);
    for (int number = 0; number < std::ssize(found.clusters); ++number) {
      for (const int node : found.clusters[number].nodes) {
        if (expansion_ && expansion_->origins[node].is_on_cores) continue;
        input.clusters[node] = number;
        placement.devices[node] = found.clusters[number].device;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::pair<int, int>> Find(const CheckedGraph& checked, std::string_view tensor,
                                           std::string_view role) const {
    auto [name, output] = SplitInput(tensor);
    if (expansion_) {
      if (const auto renamed = expansion_->renamed.find({std::string(name), output});
          renamed != expansion_->renamed.end())
        std::tie(name, output) = SplitInput(renamed->second);
    }
    const std::optional<int> node = graph_->Find(name);
    if (!node) {
      constexpr int kMostNamesCompared = 20000;
      std::vector<std::string_view> names;
      for (int other = 0; other < std::min(graph_->size(), kMostNamesCompared); ++other)
        names.push_back(graph_->name(other));
      return Refuse(Reason::kUnknownTensor, "the ", role, " ", Quoted(tensor), " names no node.",
                    DidYouMean(name, names));
    }
    const Signature& signature = checked.signature(*node);
    // As in a Session, a node without outputs can be named to run it.
    if (name == tensor && signature.outputs.empty() && role == "fetch") output = Graph::kControl;
    if (output < std::ssize(signature.outputs) && (output >= 0 || role == "fetch"))
      return std::pair(*node, output);
    return Refuse(output >= 0 ? Reason::kUnknownOutput : Reason::kUnknownTensor, "the ", role, " ",
                  Quoted(tensor), " is no output of ", checked.Describe(*node), ", which has ",
                  Counted(std::ssize(signature.outputs), "output"));
  }

  absl::Status CheckFeed(const CheckedGraph& checked, std::pair<int, int> place,
                         const std::string& name, const Tensor& tensor) const {
    if (tensor.has_values() && !IsStandard(tensor.dtype())) {
      return Refuse(Reason::kUnsupported, "in a graph podsim holds no values of dtype ",
                    NameOf(tensor.dtype()), "; leave those of the feed ", Quoted(name), " out");
    }
    const auto [node, output] = place;
    const NodeAttrs attrs(*graph_, node);
    const std::string_view op = graph_->op(node);
    DType dtype = checked.signature(node).outputs[output].dtype;
    // Such a placeholder stands for a variable, and its attrs say nothing of what that holds.
    if (dtype == DType::kResource && op == "Placeholder") return absl::OkStatus();
    if (dtype == DType::kResource) dtype = attrs.Type("dtype").value_or(dtype);
    const bool states_shape = op.starts_with("Placeholder") || op == "VarHandleOp";
    const std::optional<Shape> shape = states_shape ? attrs.Integers("shape") : std::nullopt;
    const auto suits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
    const bool has_dtype = dtype == DType::kUnknown || dtype == tensor.dtype();
    const bool has_shape = !shape || std::ranges::equal(*shape, tensor.shape(), suits);
    if (has_dtype && has_shape) return absl::OkStatus();
    return Refuse(Reason::kInvalidTensor, "the feed ", Quoted(name), " is ", tensor.TypeString(),
                  ", and needs to be ", NameOf(dtype), shape ? Bracketed(*shape) : "");
  }

  // The search for instance keys reads every function, so it runs only where it may find one.
  void FeedInstanceKeys(InterpreterInput& input) const {
    const auto may_be_key = [&](int node) {
      return graph_->op(node) == "Placeholder" && !input.feeds.contains({node, 0}) &&
             input.checked.signature(node).outputs[0].dtype == DType::kS32;
    };
    if (std::ranges::none_of(input.checked.order(), may_be_key)) return;
    for (auto& [node, key] : MakeInstanceKeys(*graph_, topology_.spec().ops))
      input.feeds.try_emplace({node, 0}, std::move(key));
  }

  absl::Status AddFeeds(InterpreterInput& input) const {
    for (const auto& [name, tensor] : options_.feeds) {
      PODSIM_ASSIGN_OR_RETURN(const auto place, Find(input.checked, name, "feed"));
      PODSIM_RETURN_IF_ERROR(CheckFeed(input.checked, place, name, tensor));
      const bool is_new = input.feeds.emplace(place, tensor).second;
      if (!is_new) return Refuse(Reason::kInvalidGraph, Quoted(name), " is fed twice");
    }
    FeedInstanceKeys(input);
    if (!graph_->extras.load_variables || options_.shape_only) return absl::OkStatus();
    for (auto& [name, tensor] : graph_->extras.load_variables(*graph_)) {
      if (const std::optional<int> node = graph_->Find(name))
        input.feeds.try_emplace({*node, 0}, std::move(tensor));
    }
    return absl::OkStatus();
  }

  static absl::Status CheckFetched(const Interpretation& run, const GraphValue& value,
                                   const std::string& name) {
    if (value.why_missing < 0 && !value.pieces.empty()) return absl::OkStatus();
    if (value.why_missing < 0)
      return Refuse(Reason::kUnsupported, "the fetch ", Quoted(name),
                    " is a handle, and has no values");
    const MissingValues& cause = run.trace.missing_values[value.why_missing];
    return Refuse(Reason::kUnsupported, "the fetch ", Quoted(name), " needs ", Quoted(cause.node),
                  " (", cause.op, "), and ", cause.why, "\n  Feed that node, or fetch \"^",
                  SplitInput(name).first, "\" to run it without values.");
  }

  absl::Status Simulate(const Interpretation& run, const std::vector<std::string>& fetch,
                        InterpreterInput& input) {
    std::vector<int> kept;
    std::vector<int> held;
    const auto add = [](std::vector<int>& tensors, const GraphValue& value) {
      for (const Piece& piece : value.pieces) tensors.push_back(piece.tensor);
    };
    for (const GraphValue& value : run.fetched) add(kept, value);
    held = kept;
    for (const auto& [name, value] : run.observed) add(kept, value);
    for (const GraphVariable& variable : run.variables)
      add(held, variable.value.value_or(GraphValue()));
    const TraceCode code = WriteTraceCode(run.trace, cluster_, kept, held);
    PODSIM_ASSIGN_OR_RETURN(const auto loaded, LoadedCode::Load(cluster_, code.code));
    const std::shared_ptr<Execution> execution = Execution::OnEveryDevice(cluster_, loaded);
    const Picos start = cluster_.now().count();
    PODSIM_ASSIGN_OR_RETURN(result_.run, execution->Run());
    result_.critical_path = FindCriticalPath(run.trace, code, execution->tallies(), start);

    const auto read = [&](const Piece& piece) {
      const Tensor* data = execution->values().Find(loaded->RankOf(run.trace.DeviceOf(piece)),
                                                    code.slots[piece.tensor]);
      return data != nullptr ? *data : run.trace.tensors[piece.tensor].type;
    };
    for (size_t i = 0; i < fetch.size(); ++i) {
      if (input.fetches[i].second == Graph::kControl) continue;
      PODSIM_ASSIGN_OR_RETURN(Tensor output, Whole(run.fetched[i], read));
      result_.outputs.emplace_back(fetch[i], std::move(output));
    }
    return options_.check ? CompareWithUnsharded(run, input, read) : absl::OkStatus();
  }

  // Interprets the graph again with each replica on one core, and compares each tensor with the one
  // that crossed the network, which `read` gives.
  absl::Status CompareWithUnsharded(const Interpretation& run, InterpreterInput& input,
                                    absl::FunctionRef<Tensor(const Piece&)> read) {
    input.ignores_shardings = true;
    PODSIM_ASSIGN_OR_RETURN(const Interpretation alone, Interpret(input));
    const std::map<std::string, GraphValue> truths(alone.observed.begin(), alone.observed.end());
    std::set<std::string_view> seen;
    for (const auto& [name, value] : run.observed) {
      const auto truth = truths.find(name);
      if (truth == truths.end() || seen.contains(name)) continue;
      seen.insert(name);
      PODSIM_ASSIGN_OR_RETURN(const Tensor ours, Whole(value, read));
      const auto interpreted = [](const Piece& piece) { return piece.data; };
      PODSIM_ASSIGN_OR_RETURN(const Tensor theirs, Whole(truth->second, interpreted));
      if (ours.has_values()) ++result_.checked;
      if (const std::optional<std::string> difference = DescribeDifference(ours, theirs)) {
        const int device = run.trace.DeviceOf(value.pieces[0]);
        return Refusal(Reason::kResultsDiffer,
                       Cat("the first tensor that differs is ", Quoted(name), " on ",
                           topology_.ShortName(device), ": ", *difference),
                       cluster_.simulation().engine.IdsOf({device}));
      }
    }
    if (result_.checked == 0) {
      return Refuse(Reason::kUnsupported,
                    "the check has nothing to compare, because no tensor has values\n  Give the "
                    "feeds values, or drop the check.");
    }
    return absl::OkStatus();
  }

  void ListShapeOnlyOps(const GraphTrace& trace) {
    std::map<std::string_view, size_t> positions;
    for (const MissingValues& cause : trace.missing_values) {
      const auto [position, is_new] =
          positions.try_emplace(cause.op, result_.shape_only_ops.size());
      if (is_new) result_.shape_only_ops.push_back({cause.op, 0, cause.node, cause.why});
      ++result_.shape_only_ops[position->second].count;
    }
  }

  void WarnOfUnknownShapes(const GraphTrace& trace) {
    if (trace.unknown_shapes == 0) return;
    result_.warnings.push_back(Cat(
        "the peak memory is a lower bound: podsim does not know the shape of ",
        Counted(trace.unknown_shapes, "tensor"), ", starting with a result of ",
        trace.first_unknown_shape,
        ". They take no memory and cross no link. Feed that node, or state its _output_shapes."));
  }

  Cluster& cluster_;
  const Topology& topology_;
  const Graph* graph_;
  const GraphRunOptions& options_;
  std::optional<Expansion> expansion_;
  GraphResult result_;
};

}  // namespace

absl::StatusOr<GraphResult> RunGraph(Cluster& cluster, const Graph& graph,
                                     const GraphRunOptions& options) {
  return GraphRun(cluster, graph, options).Run();
}

}  // namespace podsim
