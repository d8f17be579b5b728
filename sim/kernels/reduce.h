#pragma once

#include <cstddef>
#include <cstdint>

#include "podsim/sim/model/dtype.h"

namespace podsim {

enum class Reduction : uint8_t { kSum, kProd, kMin, kMax };

// into[i] = into[i] (+) from[i], for a dtype that has values. Integers wrap, a NaN wins, floats
// round once for each operation, and on `pred` a sum is an or.
void ReduceInto(Reduction reduction, DType dtype, const std::byte* from, std::byte* into,
                int64_t count);

}  // namespace podsim
