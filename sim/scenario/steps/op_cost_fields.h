// The `op_costs` key of a run, and the keys of an answer that lacks the cost of some op.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/kernels/cost.h"

namespace podsim {

template <>
struct Codec<OpCosts> {
  PODSIM_CODEC_FUNCTIONS(OpCosts);
};

// Marks the answer's times as lower bounds, unless `ops` is empty.
void WriteUncostedOps(const std::vector<std::string>& ops, JsonWriter& out);

// Those that WriteUncostedOps wrote. Empty for an answer whose times are whole.
std::vector<std::string> UncostedOpsOf(Json answer);

// "at least " where the answer's times are lower bounds, and else nothing.
std::string_view AtLeast(Json answer);

}  // namespace podsim
