// The "ops" of a topology or a scenario.
#pragma once

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/model/op_table.h"

namespace podsim {

// Describes the object, and leaves it for DeclareOps.
struct OpsCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

// An entry for a known op that gives no signature adds kernels to that op.
void DeclareOps(Json ops, OpTable& table);
// Writes what DeclareOps reads.
void WriteDeclaredOps(const OpTable& table, JsonWriter& out);

}  // namespace podsim
