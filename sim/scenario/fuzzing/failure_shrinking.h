// Shrinks a scenario that fails by itself, or on a seed of a sweep.
#pragma once

#include "podsim/sim/scenario/scenario.h"

namespace podsim {

struct ShrunkFailure {
  // The text of a file that fails for the same cause, in any folder and without flags.
  std::string scenario;
  std::string cause;
  // Such as "8 devices, 20 ops, 2 faults".
  std::string before;
  std::string after;
};

// Empty if it does not fail. Throws BadInput.
std::optional<ShrunkFailure> ShrinkFailure(const Scenario& scenario,
                                           const ScenarioOptions& options);

}  // namespace podsim
