#include "podsim/sim/scenario/validation/callback_respondent.h"

#include <algorithm>
#include <stdexcept>

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/scenario/running/runner.h"
#include "podsim/sim/scenario/validation/comparison.h"

namespace podsim {
namespace {

// podsim's writers trust a result, so a callback's is checked first.
void RequireShape(bool holds, std::string_view problem) {
  if (!holds) throw std::out_of_range(Cat("its result ", problem));
}

void RequireBelow(absl::Span<const int> indices, int count, std::string_view what) {
  for (const int index : indices) {
    if (index < 0 || index >= count)
      RequireShape(false, Cat("has the ", what, " index ", index, ", and there are ", count));
  }
}

void CheckAssignment(const CoreAssignment& result, const Topology& topology) {
  RequireBelow({result.compilation_device}, topology.device_count(), "device");
  for (const auto* replicas : {&result.devices, &result.hosts}) {
    for (const std::vector<int>& cores : *replicas)
      RequireBelow(cores, topology.device_count(), "device");
  }
}

void CheckPlacement(Placement& result, const Graph& graph, const Topology& topology,
                    const PlaceOptions& options) {
  RequireShape(std::ssize(result.devices) == graph.size(), "does not have a device for each node");
  RequireBelow(result.devices, topology.device_count(), "device");
  result.explanations.resize(options.explain.size());
}

void CheckClustering(Clustering& result, const Graph& graph, const Topology& topology,
                     const AutoClusterOptions& /*options*/) {
  for (const XlaCluster& cluster : result.clusters) {
    RequireBelow(cluster.nodes, graph.size(), "node");
    RequireBelow({cluster.device}, topology.device_count(), "device");
  }
  result.left_out.assign(graph.size(), "");
}

void CheckTiles(const Tiles& tiles, const Sharding& /*sharding*/, const Shape& shape, int devices) {
  RequireShape(std::ssize(tiles) == devices, "does not have an entry for each device");
  for (const std::optional<Tile>& tile : tiles)
    RequireShape(!tile || tile->IsInside(shape), "has a tile that is not inside the tensor");
}

void CheckPieces(const ReshardResult& result, const Cluster& /*cluster*/, const Tensor& /*tensor*/,
                 const Tiles& /*from*/, const Tiles& to) {
  RequireShape(result.pieces.size() == to.size(), "does not have an entry for each device");
  for (size_t id = 0; id < to.size(); ++id)
    RequireShape(!to[id] || result.pieces[id], Cat("has no piece for device ", id));
}

// The rest of an answer is podsim's own work.
std::string CallbacksPart(std::string_view kind, const std::string& answer) {
  const auto document = JsonDocument::Parse(answer);
  const std::vector<std::string_view> core = CoreKeys(kind, document->root());
  return RewriteJson(document->root(), [&](Json value) -> std::optional<std::string> {
    if (value == document->root()) return std::nullopt;
    const std::string_view key = value.key();
    const bool is_its = key == "error" || key == "device_ids" || std::ranges::count(core, key) > 0;
    if (!is_its) return "";
    return RewriteJson(value, [](Json within) {
      const bool is_unset = within.key() == "compile_device_type" && JsonText(within) == "\"\"";
      return is_unset ? std::optional<std::string>("") : std::nullopt;
    });
  });
}

}  // namespace

template <typename Result, typename... Arguments, typename Check>
void CallbackRespondent::Guard(const char* step, Backend::Callback<Result, Arguments...>& callback,
                               Check check) {
  if (!callback) return;
  steps_.emplace_back(step);
  callback = [this, own = std::move(callback), check](Arguments... arguments) {
    was_called_ = true;
    absl::StatusOr<Result> result = own(arguments...);
    if (result.ok()) check(*result, arguments...);
    return result;
  };
}

template <typename Callback>
void CallbackRespondent::Guard(const char* step, Callback& callback) {
  Guard(step, callback, [](auto&&... /*anything*/) {});
}

CallbackRespondent::CallbackRespondent(Backend backend, const DeviceFactory* devices)
    : backend_(std::move(backend)), devices_(devices) {
  Guard("device_name", backend_.device_name);
  Guard("devices", backend_.devices, [](const auto& indices, const Topology& topology, auto&&...) {
    RequireBelow(indices, topology.device_count(), "device");
  });
  Guard("place", backend_.place, CheckPlacement);
  Guard("partition", backend_.partition,
        [](Partition& result, const Graph&, const Topology&, const PlaceOptions& options,
           auto&&...) { result.placement.explanations.resize(options.explain.size()); });
  Guard("pick_xla_device", backend_.pick_xla_device);
  Guard("cluster", backend_.cluster, CheckClustering);
  Guard("layout", backend_.layout, [](const Layout& result, const Graph& graph, auto&&...) {
    for (const auto& [node, format] : result.formats) RequireBelow({node}, graph.size(), "node");
  });
  Guard("replicate", backend_.replicate);
  Guard("tpu_rewrite", backend_.tpu_rewrite,
        [](const TpuRewrite& result, const Graph&, const Topology& topology, auto&&...) {
          CheckAssignment(result.assignment, topology);
        });
  Guard("assign_cores", backend_.assign_cores,
        [](const CoreAssignment& result, const Topology& topology, auto&&...) {
          CheckAssignment(result, topology);
        });
  Guard("plan_cores", backend_.plan_cores);
  Guard("mesh", backend_.mesh);
  Guard("shard", backend_.shard, CheckTiles);
  Guard("reshard", backend_.reshard, CheckPieces);
  Guard("collective", backend_.collective);
  Guard("run", backend_.run, [](GraphResult& result, auto&&...) {
    result = GraphResult{.outputs = std::move(result.outputs)};
  });
}

absl::StatusOr<std::string> CallbackRespondent::Ask(const std::string& question,
                                                    size_t /*most_bytes*/) {
  const auto document = JsonDocument::Parse(question);
  const PlainRun setting(PlainRun::WithoutSteps(), Scenario::Parse(question).at(0),
                         {.devices = devices_});
  StepContext context = setting.context();
  context.backend = &backend_;
  std::vector<std::string> answers;
  for (const Json step : document->root()["steps"]) {
    const StepKind& kind = KindOfStep(step);
    std::string& answer = answers.emplace_back(
        RefusalJson(Refuse(Reason::kUnsupported, "there is no callback for it")));
    if (std::ranges::count(steps_, kind.name) == 0) continue;
    StepEffects effects;
    context.effects = &effects;
    was_called_ = false;
    try {
      const StepAnswer given = AnswerStep(kind, step, context);
      answer = was_called_ ? CallbacksPart(kind.name, given.text)
                           : RefusalJson(Refuse(Reason::kUnsupported,
                                                "its input cannot be put to the callback"));
    } catch (const std::exception& error) {
      return BackendFailure(Cat("the callback for ", kind.name, " failed"), error.what());
    }
  }
  return Cat(R"({"answers":[)", Join(answers, ","), "]}");
}

}  // namespace podsim
