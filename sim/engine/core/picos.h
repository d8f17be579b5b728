#pragma once

#include <algorithm>
#include <cstdint>

#include "podsim/sim/base/support/arithmetic.h"

namespace podsim {

// Virtual time within the engine.
using Picos = int64_t;

inline constexpr Picos kNever = kSaturated;
// Where time saturates. A simulation that gets here is refused.
inline constexpr Picos kEndOfTime = kNever - 1;

inline Picos Later(Picos time, Picos delay) {
  return std::min(SaturatingAdd(time, delay), kEndOfTime);
}

}  // namespace podsim
