// The arithmetic of collectives.
#pragma once

#include <cstdint>

namespace podsim {

// Integers wrap, a NaN wins, floats round once for each operation, and on `pred` a sum is an or.
// An average is NCCL's: floats are each scaled by 1/N and then summed, and integers are summed and
// then divided, towards zero.
enum class Reduction : uint8_t { kSum, kProd, kMin, kMax, kAvg };

}  // namespace podsim
