#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/hlo/node_reader.h"

namespace podsim {

// Gives the exchange the functions that compute its values. Its operands are the input, the
// output buffer, input_offsets, send_sizes, output_offsets and recv_sizes.
void BindRaggedAllToAll(const NodeReader& op, Exchange& exchange);

}  // namespace podsim
