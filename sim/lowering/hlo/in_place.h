// Which of a kernel's results can lie in the buffer of one of its operands.

#pragma once

#include <optional>

#include "absl/types/span.h"

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// The op that makes a value, looking through casts. `value` becomes that op's own result.
const FlowNode* MakerOf(absl::Span<const FlowNode> ops, int& value);

// Whether its one result is its first input under another name.
bool IsAlias(const Dataflow& flow, const FlowNode& node);
// Whether the node can write that output over that input, since each element of the input reaches
// only the same place in the output.
bool CanOverwrite(const Dataflow& flow, const FlowNode& node, int input, int output);
// The input whose buffer an op or a fusion writes that output into, if any.
std::optional<int> UpdatedInput(const FlowNode& node, int output);

}  // namespace podsim
