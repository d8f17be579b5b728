// Reads graphs from files:
//
//   Graph graph = LoadGraph("model.pbtxt");
#pragma once

#include <filesystem>

#include "podsim/sim/model/graph.h"

namespace podsim {

// By its extension: a GraphDef in text (.pbtxt) or binary (.pb), a MetaGraphDef (.meta),
// TensorFlow's MLIR text (.mlir), or a list of nodes (.json). A folder is a SavedModel. Throws
// BadInput, with the place of any damage.
Graph LoadGraph(const std::filesystem::path& path);

}  // namespace podsim
