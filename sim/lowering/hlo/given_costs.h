// The costs that the user gives to a module's kernels, and the kernels that still lack one.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// A key of `costs` is an instruction's name, that name without its number, a custom call's target
// or an opcode, and the first of these that is there counts. Refuses a key that names no kernel,
// and a cost without a time for a kernel that communicates or runs on the host.
absl::Status ApplyGivenCosts(const OpCosts& costs, Dataflow& flow);

// Those of `costs` whose keys name a kernel.
OpCosts CostsThatApply(OpCosts costs, const Dataflow& flow);

// A key for each kind of kernel whose cost is still unknown.
std::vector<std::string> UncostedKernels(const Dataflow& flow);

}  // namespace podsim
