// The "programs" of a `run` step.
#pragma once

#include "podsim/sim/base/internal/fields.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

// Describes the object, and leaves it for ReadPrograms.
struct ProgramsCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

absl::StatusOr<Program> ReadPrograms(Json programs, const Topology& topology);

}  // namespace podsim
