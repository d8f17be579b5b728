// A step's "save".
#pragma once

#include <filesystem>
#include <string>

#include "podsim/sim/base/json/json.h"

namespace podsim {

// Writes each tensor of the answer that has values to the step's folder, named by its place in the
// answer, such as "outputs.0.npy". Throws BadInput.
void SaveTensors(const std::string& answer, Json step,
                 const std::filesystem::path& scenario_folder);

}  // namespace podsim
