#pragma once

#include "podsim/sim/base/internal/fields.h"
#include "podsim/sim/engine/fault.h"

namespace podsim {

template <>
struct Codec<Fault> {
  PODSIM_CODEC_FUNCTIONS(Fault);
};

}  // namespace podsim
