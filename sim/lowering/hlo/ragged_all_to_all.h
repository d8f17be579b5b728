#pragma once

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// Gives the exchange the functions that compute its values. `operands` are the types of the input,
// the output buffer, input_offsets, send_sizes, output_offsets and recv_sizes. Throws KernelError.
void BindRaggedAllToAll(const Tensors& operands, Exchange& exchange);

}  // namespace podsim
