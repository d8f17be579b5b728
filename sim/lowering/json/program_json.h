// The "programs" of a `run` step.
#pragma once

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

// Describes the object, and leaves it for ReadPrograms.
struct ProgramsCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

// What "op" may be in a program.
const std::vector<std::string_view>& ProgramOpNames();

// Without an `ordering`, the topology's holds.
absl::StatusOr<Program> ReadPrograms(Json programs, const Topology& topology,
                                     std::optional<Ordering> ordering = std::nullopt);

}  // namespace podsim
