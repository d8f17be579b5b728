// NumPy's .npy files, of one array each.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "podsim/sim/model/tensor.h"

namespace podsim {

// NumPy saves the dtypes that it lacks, such as bf16, as raw bytes, and `dtype` then says which one
// it is. For any other file it must be the file's own. Throws BadInput.
Tensor LoadNpy(const std::filesystem::path& path, std::optional<DType> dtype = std::nullopt);
// The contents of a file. The tensor must have values.
std::string NpyContents(const Tensor& tensor);

}  // namespace podsim
