// The names of GPUs in the text around a printout, such as a bug report's.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/topology/hardware/gpu_catalog.h"

namespace podsim {

// The known models of that maker whose driver's name stands anywhere in the text.
std::vector<const GpuModel*> MentionedModels(std::string_view text, bool is_amd);

// The first GPU of that maker that a tool lists in the text, as in "GPU 0: NVIDIA H100 NVL", if
// podsim knows none of those listed. Prose does not count, since it shortens names.
std::optional<std::string> UnknownListedGpu(std::string_view text, bool is_amd);

}  // namespace podsim
