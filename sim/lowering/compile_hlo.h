// Makes an Executable of a compiled XLA program, to launch it many times. See executable.h.
#pragma once

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/sim/runtime/executable.h"

namespace podsim {

// The parameters that the module's `input_output_alias` names are donated. `options.inputs` must be
// unset, since each launch has its own. Refuses a module that could never fit, and one with an op
// whose cost is unknown, until `op_costs` gives it. Throws BadInput for a malformed instruction.
absl::StatusOr<Executable> CompileHlo(Cluster& cluster, const HloModule& module,
                                      const HloOptions& options = {});

}  // namespace podsim
