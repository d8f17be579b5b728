#pragma once

#include "absl/numeric/int128.h"

#include "podsim/sim/engine/core/picos.h"

namespace podsim {

// How often an instruction ran and for how long, summed over the devices.
struct Tally {
  absl::int128 count = 0;
  // For collectives and messages: from the last arrival to the end.
  absl::int128 picoseconds = 0;
  // Not moved when turns of a loop are skipped.
  Picos last_end = 0;
};

}  // namespace podsim
