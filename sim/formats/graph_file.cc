#include "podsim/sim/formats/graph_file.h"

#include <set>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/graphs/checkpoint.h"
#include "podsim/sim/formats/graphs/graph_json.h"
#include "podsim/sim/formats/graphs/graph_proto.h"
#include "podsim/sim/formats/mlir/mlir_graph.h"
#include "podsim/sim/formats/support/proto_file.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

Graph Convert(const proto::GraphDef& graph, const fs::path& path) {
  if (graph.node().empty()) {
    throw BadInput({.file = path.string()}, "there are no nodes in it; is it a TensorFlow graph?");
  }
  return FromProto(graph);
}

const proto::MetaGraphDef& ChooseMetaGraph(const proto::SavedModel& model, const fs::path& path,
                                           const std::vector<std::string>& tags) {
  if (model.meta_graphs().empty())
    throw BadInput({.file = path.string()}, "this SavedModel has no graph");
  if (tags.empty() && model.meta_graphs_size() == 1) return model.meta_graphs(0);
  std::set<std::string> wanted(tags.begin(), tags.end());
  if (wanted.empty()) wanted.insert("serve");
  std::vector<std::string> tag_sets;
  for (const proto::MetaGraphDef& graph : model.meta_graphs()) {
    const auto& own = graph.meta_info_def().tags();
    if (std::set<std::string>(own.begin(), own.end()) == wanted) return graph;
    tag_sets.push_back(Shortened(Bracketed(own), 100));
  }
  throw BadInput(
      {.file = path.string()},
      Cat("this SavedModel has no graph with the tags ", Bracketed(wanted), ". It has ",
          ListSome(tag_sets), "\n  Choose one with ", R"("graph": {"file": ..., "tags": [...]}.)"));
}

// The message lives in the arena.
template <typename Message>
const Message& ParseInto(google::protobuf::Arena& arena, const fs::path& path, bool is_text) {
  Message* message = Message::default_instance().New(&arena);
  ParseProtoFile(path, is_text, *message);
  return *message;
}

// The file's name tells which of TensorFlow's three messages it holds.
Graph LoadProtoGraph(const fs::path& path, bool is_text, const std::vector<std::string>& tags) {
  google::protobuf::Arena arena;
  if (ExtensionOf(path) == ".meta")
    return Convert(ParseInto<proto::MetaGraphDef>(arena, path, is_text).graph_def(), path);
  if (path.stem() != "saved_model")
    return Convert(ParseInto<proto::GraphDef>(arena, path, is_text), path);
  const proto::MetaGraphDef& chosen =
      ChooseMetaGraph(ParseInto<proto::SavedModel>(arena, path, is_text), path, tags);
  Graph graph = Convert(chosen.graph_def(), path);
  const std::string restore = chosen.saver_def().restore_op_name();
  const fs::path prefix = path.parent_path() / "variables" / "variables";
  graph.extras.load_variables = [restore, prefix](const Graph& own) {
    return LoadVariables(own, restore, prefix);
  };
  return graph;
}

}  // namespace

Graph LoadGraph(const fs::path& path, const GraphChoice& choice) {
  if (IsFolder(path)) {
    const fs::path text = path / "saved_model.pbtxt";
    const fs::path binary = path / "saved_model.pb";
    return LoadGraph(Exists(binary) || !Exists(text) ? binary : text, choice);
  }
  const std::string extension = ExtensionOf(path);
  if (!choice.tags.empty() && path.stem() != "saved_model")
    throw BadInput({.file = path.string()}, "only a SavedModel has tags to choose by");
  if (!choice.function.empty() && extension != ".mlir")
    throw BadInput({.file = path.string()}, "a function can be chosen only from MLIR text");
  if (extension == ".json") return ReadNodeList(JsonDocument::Load(path)->root());
  if (extension == ".mlir") return ReadMlirGraph(ReadFile(path), path.string(), choice.function);
  const bool is_text = extension == ".pbtxt" || extension == ".txt" || extension == ".textproto" ||
                       extension == ".prototxt";
  if (!is_text && extension != ".pb" && extension != ".meta") {
    throw BadInput(
        {.file = path.string()},
        "a graph is a .pbtxt, .pb, .meta, .mlir or .json file, or a SavedModel's folder");
  }
  return LoadProtoGraph(path, is_text, choice.tags);
}

}  // namespace podsim
