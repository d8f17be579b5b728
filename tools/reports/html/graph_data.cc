#include <algorithm>
#include <map>
#include <set>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/scenario/steps/graph_fields.h"
#include "podsim/tools/reports/html/drawings.h"

namespace podsim {
namespace {

struct GraphPlacing : PlaceOptions, TpuOptions {};

// Steps of several kinds place the graph, and share only these keys.
GraphPlacing PlacingOf(Json step) {
  const Fields<GraphPlacing> typed = PlaceFields<GraphPlacing>() + TpuFields<GraphPlacing>();
  const std::vector<AnyField> fields(typed.begin(), typed.end());
  JsonWriter shared;
  shared.BeginObject();
  for (const AnyField& field : fields) {
    if (const std::optional<Json> value = step.Find(field.key)) shared.Member(field.key, *value);
  }
  GraphPlacing placing;
  ReadFields(JsonDocument::Parse(shared.EndObject().Take())->root(), fields, &placing);
  return placing;
}

// Those that the step puts on another device than expected.
std::vector<int> MisplacedNodes(const Graph& graph, const StepResult& result) {
  std::set<std::string_view> paths;
  for (const Difference& difference : result.differences) paths.insert(difference.path);
  std::vector<int> nodes;
  if (paths.empty()) return nodes;
  for (int node = 0; node < graph.size(); ++node) {
    std::string path = "devices";
    AppendKeyToPath(path, graph.name(node));
    if (paths.contains(path)) nodes.push_back(node);
  }
  return nodes;
}

// Each with its position in the drawing.
std::map<int, int> NodesToDraw(const Graph& graph, const std::vector<int>& wrong) {
  constexpr size_t kMostNodes = 400;
  std::map<int, int> drawn;
  for (const int node : wrong) {
    drawn.try_emplace(node);
    for (const Graph::Input& input : graph.inputs(node)) {
      const int producer = graph.node_labelled(input.label);
      if (producer != Graph::kNone && drawn.size() < kMostNodes) drawn.try_emplace(producer);
    }
  }
  for (int node = 0; node < graph.size() && drawn.size() < kMostNodes; ++node)
    drawn.try_emplace(node);
  int position = 0;
  for (auto& entry : drawn) {
    entry.second = position;
    ++position;
  }
  return drawn;
}

void WriteDrawnInputs(const Graph& graph, int node, const std::map<int, int>& drawn,
                      JsonWriter& out) {
  for (const bool is_control : {false, true}) {
    out.Key(is_control ? "controls" : "inputs").BeginArray();
    for (const Graph::Input& input : graph.inputs(node)) {
      const auto producer = drawn.find(graph.node_labelled(input.label));
      if (producer != drawn.end() && (input.output == Graph::kControl) == is_control)
        out.Value(producer->second);
    }
    out.EndArray();
  }
}

}  // namespace

bool PlacesGraph(const PlainRun& run, const AskedStep& step) {
  if (run.context().graph.size() == 0 || !step.resolved) return false;
  const std::string_view kind = step.kind->name;
  if (kind == "run") return !step.resolved->Given("programs") && !step.resolved->Given("hlo");
  return kind == "place" || kind == "partition" || kind == "cluster";
}

std::string GraphDrawing(const PlainRun& run, const AskedStep& step, const StepResult& result) {
  const Topology& topology = run.context().topology;
  GraphPlacing placing = PlacingOf(*step.resolved);
  Graph expanded;
  const Graph& graph =
      *WithoutRegions(run.context(), placing, expanded).value_or(&run.context().graph);
  const std::vector<int> wrong = MisplacedNodes(graph, result);
  const std::map<int, int> drawn = NodesToDraw(graph, wrong);
  placing.explain.clear();
  for (const auto& [node, position] : drawn) placing.explain.emplace_back(graph.name(node));
  const absl::StatusOr<Placement> placement = PlaceGraph(graph, topology, placing);

  JsonWriter out;
  out.BeginObject().Member("nodeCount", graph.size()).Key("nodes").BeginArray();
  for (const auto& [node, position] : drawn) {
    out.BeginObject().Member("name", graph.name(node)).Member("op", graph.op(node));
    WriteDrawnInputs(graph, node, drawn, out);
    if (std::ranges::count(wrong, node) > 0) out.Member("isWrong", true);
    if (placement.ok()) {
      out.Member("device", topology.full_name(placement->devices[node]));
      out.Member("reason", placement->explanations[position]);
    } else {
      const DeviceRef& requested = graph.device(node);
      const absl::StatusOr<DeviceName> name = topology.NameOf(requested);
      out.Member("device", name.ok() ? name->ToString() : "(no such device)");
    }
    out.EndObject();
  }
  out.EndArray();
  if (!placement.ok())
    return out.Member("refusal", ToStd(placement.status().message())).EndObject().Take();
  std::map<int, int> counts;
  for (const int device : placement->devices) ++counts[device];
  out.Key("counts").BeginObject();
  for (const auto& [device, count] : counts) out.Member(topology.full_name(device), count);
  return out.EndObject().EndObject().Take();
}

}  // namespace podsim
