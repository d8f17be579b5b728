#pragma once

#include <string>
#include <string_view>

#include "podsim/sim/model/graph.h"

namespace podsim {

// A function of TensorFlow's MLIR text, with the others as its library. An empty `function` takes
// "main", or else the first public one that no other uses. Throws BadInput.
Graph ReadMlirGraph(std::string_view text, const std::string& file, const std::string& function);

}  // namespace podsim
