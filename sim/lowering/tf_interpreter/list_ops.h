// The ops on TensorLists, which hold a loop's tensors turn by turn, and on Optionals, which hold
// those of a branch for its gradient.

#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/node_runner.h"

namespace podsim {

// Those that RunListOp runs. AddN and ZerosLike are list ops only where they take lists.
std::vector<std::string_view> ListOpNames();
// Whether the node makes or takes a list.
bool IsListOp(const NodeRun& run);

struct ListOpResult {
  GraphValues outputs;
  // The ends of the kernels that it ran. Most list ops only pass tensors on, and run none.
  Numbers kernels;
};

// The step must already follow the inputs. It refuses with kUnsupported where it cannot tell the
// results.
absl::StatusOr<ListOpResult> RunListOp(const NodeRun& run, NodeRunner& runner);

}  // namespace podsim
