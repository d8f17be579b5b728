// Reads a model's sizes from Hugging Face's config.json:
//
//   Transformer model = LoadTransformer("Llama-3.1-8B/config.json");
#pragma once

#include <filesystem>
#include <string_view>

#include "podsim/sim/training/transformer.h"

namespace podsim {

// `name` is one of Transformer::Names, or the path from `folder` of a config.json or of the folder
// that has it. The file may also hold the "model" object of a `train` step. Throws BadInput, also
// for an architecture that podsim has no model of.
Transformer LoadTransformer(std::string_view name, const std::filesystem::path& folder = {});

}  // namespace podsim
