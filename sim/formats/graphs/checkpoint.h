#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// A SavedModel's variables. `restore` is the node that its saver runs to restore them, and `prefix`
// is the checkpoint's path without ".index". Each comes with its node's name. Throws BadInput.
std::vector<std::pair<std::string, Tensor>> LoadVariables(const Graph& graph,
                                                          const std::string& restore,
                                                          const std::filesystem::path& prefix);

}  // namespace podsim
