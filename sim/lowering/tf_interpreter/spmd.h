// Shares an op among the logical cores of a replica. Element-wise ops and matrix products follow
// their operands' tiles, and any other op gathers its operands.

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {

struct CoreShare {
  int device = 0;
  // Unset is the whole.
  std::vector<std::optional<Tile>> inputs;
  std::optional<Tile> output;
};

struct Sharing {
  std::vector<CoreShare> shares;
  // Whether the cores' results must be summed.
  bool is_partial = false;
};

// `result` is the shape of the op's whole first result.
Sharing ShareOp(const GraphTrace& trace, std::string_view op, const TfKernel* kernel,
                const NodeAttrs& attrs, const GraphValues& inputs, const Shape& result,
                const std::vector<int>& cores);

}  // namespace podsim
