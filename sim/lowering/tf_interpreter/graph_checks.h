// The ops whose job is to fail: Assert, EnsureShape, CheckNumerics and the like.

#pragma once

#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"

namespace podsim {

// Refuses the node if it is such an op and its check fails. It also refuses if the check
// needs something that podsim could not compute, unless the run is shape-only.
absl::Status RunCheck(const NodeRun& run, const std::vector<MissingValues>& missing_values,
                      bool is_shape_only);

}  // namespace podsim
