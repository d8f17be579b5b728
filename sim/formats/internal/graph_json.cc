#include "podsim/sim/formats/internal/graph_json.h"

#include "podsim/sim/base/internal/files.h"
#include "podsim/sim/formats/graph_file.h"
#include "podsim/sim/model/internal/model_json.h"

namespace podsim {
namespace {

struct NodeInput : NodeDef {
  // Any key of a Replicate. The graph is refused before their values could matter.
  std::optional<Json> region;
};

}  // namespace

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
struct Table<NodeInput> {
  static constexpr std::string_view kName = "node";
  static Fields<NodeInput> Make() {
    constexpr std::string_view kRegion = "Part of a Replicate.";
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
        Optional<&NodeInput::region>("replicas", kRegion),
        Optional<&NodeInput::region>("devices", kRegion),
        Optional<&NodeInput::region>("args", kRegion),
        Optional<&NodeInput::region>("body", kRegion),
        Optional<&NodeInput::region>("outputs", kRegion),
        Optional<&NodeInput::region>("cores_per_replica", kRegion),
        Optional<&NodeInput::region>("arg_shardings", kRegion),
        Optional<&NodeInput::region>("output_shardings", kRegion),
    };
  }
};

Json GraphCodec::Read(Json json) {
  if (!json.is_string() && !json.is_array()) json.FailExpecting("a list of nodes, or a path");
  return json;
}

std::string GraphCodec::Schema(SchemaDefinitions& definitions) {
  return AnyOfSchema({R"({"type":"string"})", ListSchema(Codec<NodeInput>::Schema(definitions))});
}

Graph ReadNodeList(Json nodes) {
  Graph graph;
  graph.Reserve(nodes.Elements().size());
  for (const Json json : nodes) {
    auto node = Read<NodeInput>(json);
    if (node.region && node.op != "Replicate") {
      node.region->Fail(Cat("only a Replicate has this key.",
                            DidYouMean(node.region->key(), {"device", "inputs", "attrs"})));
    }
    graph.Add(std::move(node));
  }
  return graph;
}

Graph ReadGraph(Json json, const std::filesystem::path& folder) {
  if (!json.is_string()) return ReadNodeList(json);
  const std::filesystem::path path = folder / json.AsString();
  if (!Exists(path)) json.Fail(Cat("there is no file ", Quoted(path.string())));
  return LoadGraph(path);
}

}  // namespace podsim
