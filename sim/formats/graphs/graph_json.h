// The "graph" of a scenario.
#pragma once

#include <filesystem>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/model/graph.h"

namespace podsim {

// Describes the value, and leaves it for ReadGraph.
struct GraphCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

// The same for a scenario's "functions", and AddFunctions.
struct FunctionsCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

void AddFunctions(Json functions, Graph& graph);
Graph ReadNodeList(Json nodes);

// `json` is a list of nodes, a path from `folder`, or an object with such a path as its "file".
Graph ReadGraph(Json json, const std::filesystem::path& folder);

}  // namespace podsim
