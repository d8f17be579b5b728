// Execute, for programs that have values and tallies.

#pragma once

#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"

#include "podsim/sim/engine/internal/picos.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/internal/program_code.h"
#include "podsim/sim/runtime/internal/value_store.h"
#include "podsim/sim/runtime/program.h"

namespace podsim {

// Summed over the devices.
struct Tally {
  absl::int128 count = 0;
  // For collectives and messages: from the last arrival to the end.
  absl::int128 picoseconds = 0;
  // Not moved when turns of a loop are skipped.
  Picos last_end = 0;
};

struct Execution {
  Execution(const Cluster& cluster, const ProgramCode& code);

  // Indices by rank: the devices that have an id in its order, and then any other that has ops.
  std::vector<int> devices;
  // By index, or -1.
  std::vector<int> ranks;

  // Inputs are set before the run, and outputs are read after it.
  ValueStore values;
  std::vector<Tally> tallies;
};

absl::StatusOr<RunResult> Execute(Cluster& cluster, const ProgramCode& code, Execution& execution);

}  // namespace podsim
