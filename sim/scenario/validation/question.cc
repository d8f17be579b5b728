#include "podsim/sim/scenario/validation/question.h"

#include <algorithm>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/lowering/json/program_json.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/scenario/reading/scenario_source.h"

namespace podsim {
namespace {

bool IsTensor(Json value) {
  const std::optional<Json> dtype = value.Find("dtype");
  return dtype && dtype->is_string() && !value.Find("do") && !value.Find("op");
}

bool HasElements(Json value) {
  return IsTensor(value) && (value.Given("values") || value.Given("fill"));
}

// Only podsim knows its random values. A tensor too large to write out keeps its "fill".
std::string WithValues(Json tensor, uint64_t seed) {
  constexpr int64_t kMostBytes = int64_t{1} << 24;
  if (!tensor.Given("fill")) return JsonText(tensor);
  const auto literal = Read<TensorLiteral>(tensor);
  if (literal.ValueBytes() > kMostBytes) return JsonText(tensor);
  const absl::StatusOr<Tensor> made = literal.Materialize(seed);
  if (!made.ok()) return JsonText(tensor);
  JsonWriter out;
  WriteTensor(*made, out);
  return out.Take();
}

std::string AbsolutePath(const PlainRun& plain, Json path) {
  const auto whole = std::filesystem::path(plain.source().folder) / path.AsString();
  return JsonQuote(std::filesystem::absolute(whole).string());
}

std::string GraphQuestion(const PlainRun& plain, Json graph, bool needs_values) {
  if (graph.is_object()) return WithMembers(graph, {{"file", AbsolutePath(plain, graph["file"])}});
  if (graph.is_string()) {
    const auto path = std::filesystem::path(plain.source().folder) / graph.AsString();
    return needs_values && ExtensionOf(path) == ".json"
               ? GraphQuestion(plain, JsonDocument::Load(path)->root(), needs_values)
               : AbsolutePath(plain, graph);
  }
  if (!needs_values) return JsonText(graph);
  return RewriteJson(graph, [&](Json node) -> std::optional<std::string> {
    if (node == graph) return std::nullopt;
    const std::optional<Json> attrs = node.Given("attrs");
    const std::optional<Json> value = attrs ? attrs->Given("value") : std::nullopt;
    if (!value || !value->Given("fill")) return JsonText(node);
    const std::string values =
        WithValues(*value, Mix(plain.context().seed, node["name"].AsString()));
    return WithMembers(node, {{"attrs", WithMembers(*attrs, {{"value", values}})}});
  });
}

}  // namespace

std::string WhyValuesAreOutside(const BackendScope& scope, Json within) {
  std::string why;
  VisitJson(within, [&](Json value) {
    const std::optional<Json> op = value.Find("op");
    if (op && op->is_string() && !scope.ops.empty() &&
        std::ranges::count(scope.ops, op->AsString()) == 0)
      why = Cat("the op ", op->AsString());
    const std::optional<DType> dtype =
        HasElements(value) ? ParseDType(value["dtype"].AsString()) : std::nullopt;
    if (dtype && !scope.dtypes.empty() && std::ranges::count(scope.dtypes, *dtype) == 0)
      why = Cat("the dtype ", NameOf(*dtype));
    const std::optional<Json> shape = IsTensor(value) ? value.Find("shape") : std::nullopt;
    if (!shape || !scope.max_elements) return;
    int64_t elements = 1;
    for (const Json size : *shape)
      elements = SaturatingMultiply(elements, size.is_integer() ? size.AsInt() : 1);
    if (elements > *scope.max_elements) why = "a tensor's size";
  });
  return why;
}

std::string WriteStepQuestion(const PlainRun& plain, const AskedStep& step) {
  const Json json = *step.resolved;
  const uint64_t seed = plain.context().seed;
  std::vector<std::pair<std::string_view, std::string>> members = {
      {"expect", ""}, {"tolerance", ""}, {"recorded_by", ""}, {"save", ""}};
  for (const char* key : {"hlo", "unsharded", "model"}) {
    const std::optional<Json> path = json.Given(key);
    if (path && NamesFile(*path)) members.emplace_back(key, AbsolutePath(plain, *path));
  }
  if (const std::optional<Json> tensor = json.Given("tensor"))
    members.emplace_back("tensor", WithValues(*tensor, seed));
  for (const char* key : {"inputs", "global_inputs", "feeds"}) {
    const std::optional<Json> tensors = json.Given(key);
    if (!tensors) continue;
    uint64_t position = 0;
    const auto write_values = [&](Json value) -> std::optional<std::string> {
      if (value == *tensors || !value.is_object()) return std::nullopt;
      const uint64_t own_seed = Mix(seed, position);
      ++position;
      return WithValues(value, own_seed);
    };
    members.emplace_back(key, RewriteJson(*tensors, write_values));
  }
  return WithMembers(json, members);
}

std::string WriteQuestion(const PlainRun& plain, const std::vector<size_t>& positions) {
  const ScenarioInput& input = plain.source().input;
  JsonWriter out;
  out.BeginObject().Member("name", input.name);
  out.Key("topology").Raw(WriteTopology(plain.context().topology));
  if (plain.context().seed != 0) out.Member("seed", plain.context().seed);
  if (!input.faults.empty()) out.Member("faults", (*plain.source().json)["faults"]);
  const bool runs = std::ranges::any_of(
      positions, [&](size_t position) { return plain.steps()[position].kind->name == "run"; });
  if (input.graph) out.Key("graph").Raw(GraphQuestion(plain, *input.graph, runs));
  if (input.functions) out.Member("functions", *input.functions);
  out.Key("steps").BeginArray();
  for (const size_t position : positions)
    out.Raw(WriteStepQuestion(plain, plain.steps()[position]));
  return out.EndArray().EndObject().Take();
}

void CheckScope(const BackendScope& scope) {
  const std::vector<std::string_view>& names = StepNames();
  for (const std::string& step : scope.steps) {
    if (std::ranges::count(names, step) == 0) throw BadInput(Unknown("step", step, names));
  }
}

std::vector<std::string> BuiltInOpNames() {
  std::vector<std::string> names = {"Replicate"};
  const OpTable graph_ops;
  for (const std::string_view name : graph_ops.Names()) names.emplace_back(name);
  for (const std::string_view name : ProgramOpNames()) names.emplace_back(name);
  return names;
}

void CheckOpNames(const std::vector<std::string>& ops, const std::vector<std::string>& known) {
  for (const std::string& op : ops) {
    if (std::ranges::count(known, op) > 0) continue;
    throw BadInput(
        Cat("unknown op ", Quoted(op), ".", DidYouMean(op, {known.begin(), known.end()})));
  }
}

namespace {

bool LeavesOutOp(const BackendScope& scope, std::string_view op) {
  return !scope.ops.empty() && std::ranges::count(scope.ops, op) == 0;
}

bool UsesGraph(std::string_view kind, Json step) {
  constexpr auto kOfGraph = std::to_array<std::string_view>(
      {"place", "partition", "cluster", "layout", "replicate", "tpu_rewrite", "run"});
  return std::ranges::count(kOfGraph, kind) > 0 && !step.Given("programs") && !step.Given("hlo");
}

std::string WhyGraphIsOutside(const BackendScope& scope, const PlainRun& plain, bool is_run) {
  const Graph& graph = plain.context().graph;
  if (scope.max_nodes && graph.size() > *scope.max_nodes) return "the number of nodes";
  for (int node = 0; node < graph.size(); ++node) {
    if (LeavesOutOp(scope, graph.op(node))) return Cat("the op ", graph.op(node));
  }
  const std::optional<Json>& nodes = plain.source().input.graph;
  return nodes && is_run ? WhyValuesAreOutside(scope, *nodes) : "";
}

}  // namespace

std::string WhyOutside(const BackendScope& scope, const PlainRun& plain, const AskedStep& step) {
  const std::string_view kind = step.kind->name;
  if (!scope.steps.empty() && std::ranges::count(scope.steps, kind) == 0) return "the step";
  if (scope.max_devices && std::ssize(plain.context().topology.numbered()) > *scope.max_devices)
    return "the number of devices";
  const Json json = *step.resolved;
  if (UsesGraph(kind, json)) {
    std::string why = WhyGraphIsOutside(scope, plain, /*is_run=*/kind == "run");
    if (!why.empty()) return why;
  }
  for (const Json member : json) {
    if (member.key() == "expect") continue;
    std::string why = WhyValuesAreOutside(scope, member);
    if (!why.empty()) return why;
  }
  const std::optional<Json> op = json.Given("op");
  const bool is_unlisted = op && !scope.ops.empty() && LeavesOutOp(scope, op->AsString());
  return is_unlisted ? Cat("the op ", op->AsString()) : "";
}

}  // namespace podsim
