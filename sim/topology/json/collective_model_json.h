// The "collectives" of a topology file.

#pragma once

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/topology/collective_model.h"

namespace podsim {

// Describes the object, and leaves it for OverrideModel.
struct CollectiveModelCodec {
  PODSIM_CODEC_FUNCTIONS(Json);
};

// Changes only the figures that `json` gives.
void OverrideModel(Json json, CollectiveModel& model);
void WriteModel(const CollectiveModel& model, JsonWriter& out);

}  // namespace podsim
