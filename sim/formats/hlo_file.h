// Reads a compiled XLA program from any of its files:
//
//   HloModule module = *LoadHlo("module_0001.after_optimizations.hlo.pb");
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

#include "podsim/sim/hlo/hlo_module.h"

namespace podsim {

// As HloModule::Load, and for a binary HloProto or HloModuleProto too. Any may be gzipped.
absl::StatusOr<HloModule> LoadHlo(const std::filesystem::path& path);

}  // namespace podsim
