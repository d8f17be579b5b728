#include "podsim/sim/formats/graphs/graph_json.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/formats/graph_file.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/sharding/json/sharding_json.h"

namespace podsim {
namespace {

struct BodyCodec {
  PODSIM_CODEC_FUNCTIONS(std::vector<NodeDef>);
};

struct CostInput {
  std::optional<Duration> time;
  double flops = 0;
  int64_t bytes = 0;
};

struct NodeInput : NodeDef {
  std::optional<CostInput> cost;
  std::optional<int> replicas;
  Keyed<std::vector<DeviceRef>> devices;
  Keyed<Json> args;
  std::vector<NodeDef> body;
  std::vector<std::string> outputs;
  std::optional<int> cores_per_replica;
  Keyed<ShardingInput> arg_shardings;
  std::vector<ShardingInput> output_shardings;
};

struct FunctionInput {
  std::string name;
  Keyed<DType> args;
  std::vector<NodeDef> body;
  std::vector<std::string> results;
  std::vector<DType> result_dtypes;
};

struct GraphFileInput : GraphChoice {
  std::string file;
};

}  // namespace

template <>
struct Table<GraphFileInput> {
  static constexpr std::string_view kName = "graph_file";
  static Fields<GraphFileInput> Make() {
    return {Required<&GraphFileInput::file>("file", "A path from this file."),
            Optional<&GraphChoice::tags>("tags", "Of a SavedModel's graph. Default: serve."),
            Optional<&GraphChoice::function>("function", "Of MLIR text. Default: main.")};
  }
};

template <>
struct Table<FunctionInput> {
  static constexpr std::string_view kName = "function";
  static Fields<FunctionInput> Make() {
    using F = FunctionInput;
    return {Required<&F::name>("name", "What attrs such as \"f\" and \"body\" call it."),
            Optional<&F::args>("args", "Each one's name and dtype, in order."),
            Optional<&F::body, BodyCodec>("body", "Its nodes, whose inputs may be the args."),
            Required<&F::results>("results", "Tensors of its body, or args."),
            Required<&F::result_dtypes>("result_dtypes", "One for each result.")};
  }
};

template <>
struct Codec<AttrValue> {
  static AttrValue Read(Json json) {
    if (json.is_null()) return {};
    if (json.is_bool()) return {json.AsBool()};
    if (json.type() == JsonType::kInt) return {json.AsInt()};
    if (json.is_number()) return {json.AsDouble()};
    if (json.is_string()) return {std::string(json.AsString())};
    if (json.is_array()) return {podsim::Read<std::vector<AttrValue>>(json)};
    if (json.Find("dtype") || json.Find("values") || json.Find("fill")) {
      return {std::make_shared<const TensorLiteral>(podsim::Read<TensorLiteral>(json))};
    }
    return {JsonWriter().Value(json).Take()};
  }
  static std::string Schema(SchemaDefinitions& /*definitions*/) { return "{}"; }
};

template <>
struct Table<CostInput> {
  static constexpr std::string_view kName = "cost";
  static Fields<CostInput> Make() {
    return {Optional<&CostInput::time>("time", "The whole time."),
            Optional<&CostInput::flops>("flops", "Without a time: its arithmetic."),
            Optional<&CostInput::bytes, BytesCodec>("bytes",
                                                    "Without a time: what it reads and writes.")};
  }
};

template <>
struct Table<NodeInput> {
  static constexpr std::string_view kName = "node";
  static Fields<NodeInput> Make() {
    return {
        Required<&NodeDef::name>("name", "Unique in the graph."),
        Required<&NodeDef::op>("op", "TensorFlow's name for the op, such as \"MatMul\"."),
        Optional<&NodeDef::inputs>("inputs", R"("a", "a:1", and after those "^a".)"),
        Optional<&NodeDef::kernels>("kernels",
                                    "The device types that can run it, in place of the "
                                    "op table's."),
        Optional<&NodeDef::device>("device", "The device that it asks for, perhaps in part."),
        Optional<&NodeDef::colocate_with>("colocate_with", "Node names, or any label."),
        Optional<&NodeDef::attrs>("attrs",
                                  "Those that neither follow from the inputs nor have "
                                  "their default."),
        Optional<&NodeInput::cost>("cost", "In a run, in place of the op's own."),
        Optional<&NodeInput::replicas>("replicas", "Of a Replicate: how many times its body runs."),
        Optional<&NodeInput::devices>(
            "devices", "Of a Replicate: each virtual device's entry for each replica."),
        Optional<&NodeInput::args>("args",
                                   "Of a Replicate: an input for each replica, or one for all."),
        Optional<&NodeInput::body, BodyCodec>("body", "Of a Replicate: its nodes."),
        Optional<&NodeInput::outputs>("outputs", "Of a Replicate: tensors of its body."),
        Optional<&NodeInput::cores_per_replica>("cores_per_replica",
                                                "Of a TPU region: its logical cores."),
        Optional<&NodeInput::arg_shardings>("arg_shardings",
                                            "Of a TPU region. Default: on core 0."),
        Optional<&NodeInput::output_shardings>("output_shardings",
                                               "Of a TPU region: one for each output."),
    };
  }
};

namespace {

RegionSharding OverCores(const ShardingInput& input) {
  if (!input.sharding.ok()) return {.mistake = input.sharding.status()};
  if (input.sharding->kind() == Sharding::Kind::kPlaced)
    return {.mistake = Refusal(Reason::kInvalidSharding, "a graph takes no DTensor placements")};
  return {input.sharding->ToString(), input.sharding->kind() == Sharding::Kind::kNamed};
}

ReplicatedRegion RegionOf(NodeInput& node) {
  ReplicatedRegion region{.replicas = node.replicas.value_or(0),
                          .devices = std::move(node.devices),
                          .body = std::move(node.body),
                          .outputs = std::move(node.outputs),
                          .cores_per_replica = node.cores_per_replica};
  for (const auto& [name, inputs] : node.args) {
    const bool is_packed = !inputs.is_array();
    std::vector<std::string> tensors =
        is_packed ? std::vector{Read<std::string>(inputs)} : Read<std::vector<std::string>>(inputs);
    region.args.push_back({name, std::move(tensors), is_packed});
  }
  for (const auto& [name, sharding] : node.arg_shardings)
    region.arg_shardings.emplace_back(name, OverCores(sharding));
  for (const ShardingInput& sharding : node.output_shardings)
    region.output_shardings.push_back(OverCores(sharding));
  return region;
}

NodeDef ReadNode(Json json) {
  auto node = Read<NodeInput>(json);
  if (node.cost && node.cost->time)
    SetAttr(node.attrs, "_cost_ns", {static_cast<double>(node.cost->time->count()) / 1000});
  if (node.cost)
    node.attrs.insert(node.attrs.end(),
                      {{"_cost_flops", {node.cost->flops}}, {"_cost_bytes", {node.cost->bytes}}});
  if (node.op == "Replicate") {
    node.region = std::make_shared<const ReplicatedRegion>(RegionOf(node));
    return node;
  }
  constexpr auto kRegionKeys =
      std::to_array<std::string_view>({"replicas", "devices", "args", "body", "outputs",
                                       "cores_per_replica", "arg_shardings", "output_shardings"});
  for (const Json member : json) {
    if (std::find(kRegionKeys.begin(), kRegionKeys.end(), member.key()) == kRegionKeys.end())
      continue;
    member.Fail(Cat("only a Replicate has this key.",
                    DidYouMean(member.key(), {"device", "inputs", "attrs"})));
  }
  return node;
}

}  // namespace

std::vector<NodeDef> BodyCodec::Read(Json json) {
  std::vector<NodeDef> nodes;
  for (const Json node : json.Elements()) nodes.push_back(ReadNode(node));
  return nodes;
}

std::string BodyCodec::Schema(SchemaDefinitions& /*definitions*/) {
  return ListSchema(R"({"$ref":"#/definitions/node"})");
}

Json GraphCodec::Read(Json json) {
  const bool names_file = json.is_string() || (json.is_object() && json.Find("file"));
  if (!names_file && !json.is_array()) json.FailExpecting("a list of nodes, or a path");
  return json;
}

std::string GraphCodec::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema({R"({"type":"string"})", ListSchema(Codec<NodeInput>::Schema(definitions)),
                      Codec<GraphFileInput>::Schema(definitions)});
}

Json FunctionsCodec::Read(Json json) { return json.Elements(); }

std::string FunctionsCodec::Schema(SchemaDefinitions& definitions) {
  return ListSchema(Codec<FunctionInput>::Schema(definitions));
}

void AddFunctions(Json functions, Graph& graph) {
  for (const Json json : functions) {
    auto input = Read<FunctionInput>(json);
    if (graph.FindFunction(input.name) != nullptr)
      json["name"].Fail("the graph has a function of this name already");
    if (input.results.size() != input.result_dtypes.size())
      json["result_dtypes"].FailExpecting("a dtype for each result");
    FunctionDef function{.signature = {.name = input.name, .has_signature = true},
                         .body = std::move(input.body),
                         .results = std::move(input.results)};
    for (const auto& [name, dtype] : input.args) {
      function.args.push_back(name);
      function.signature.inputs.push_back({.dtype = dtype});
    }
    for (const DType dtype : input.result_dtypes)
      function.signature.outputs.push_back({.dtype = dtype});
    graph.AddFunction(std::move(function));
  }
}

Graph ReadNodeList(Json nodes) {
  Graph graph;
  graph.Reserve(nodes.Elements().size());
  for (const Json json : nodes) graph.Add(ReadNode(json));
  return graph;
}

Graph ReadGraph(Json json, const std::filesystem::path& folder) {
  if (json.is_array()) return ReadNodeList(json);
  const GraphFileInput input = json.is_string() ? GraphFileInput{{}, std::string(json.AsString())}
                                                : Read<GraphFileInput>(json);
  const std::filesystem::path path = folder / input.file;
  if (!Exists(path)) json.Fail(Cat("there is no file ", Quoted(path.string())));
  return LoadGraph(path, input);
}

}  // namespace podsim
