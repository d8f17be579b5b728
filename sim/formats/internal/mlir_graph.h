#pragma once

#include <string>
#include <string_view>

#include "podsim/sim/model/graph.h"

namespace podsim {

// The main function of TensorFlow's MLIR text, with the others as its library. Throws BadInput.
Graph ReadMlirGraph(std::string_view text, const std::string& file);

}  // namespace podsim
