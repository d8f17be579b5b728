// Reads graphs from files:
//
//   Graph graph = LoadGraph("model.pbtxt");
//   Graph training = LoadGraph("saved_model", {.tags = {"train"}});
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "podsim/sim/model/graph.h"

namespace podsim {

// Which graph to take from a file that holds several.
struct GraphChoice {
  // Of a SavedModel, in any order. Default: its only graph, or else that of the tag "serve".
  std::vector<std::string> tags;
  // Of MLIR text. Default: "main", or else the first public function that no other uses.
  std::string function;
};

// By its extension: a GraphDef in text (.pbtxt) or binary (.pb), a MetaGraphDef (.meta),
// TensorFlow's MLIR text (.mlir), or a list of nodes (.json). A folder is a SavedModel. Throws
// BadInput, with the place of any damage.
Graph LoadGraph(const std::filesystem::path& path, const GraphChoice& choice = {});

}  // namespace podsim
