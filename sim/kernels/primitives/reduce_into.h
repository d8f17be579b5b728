#pragma once

#include <cstddef>

#include "absl/types/span.h"

#include "podsim/sim/kernels/reduce.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {

// Complex numbers can only be added.
bool CanReduce(Reduction reduction, DType dtype);
// into[i] = into[i] (+) from[i], for a dtype that has values.
void ReduceInto(Reduction reduction, DType dtype, const std::byte* from, std::byte* into,
                int64_t count);

// ReduceInto only sums for an average. This goes on each input of floats, and on a sum of integers.
void ScaleForAverage(DType dtype, int members, absl::Span<std::byte> data);
// ReduceInto ignores the FloatEnvironment. This goes on each input, a lone one too, and on the
// result.
void ApplyFloatEnvironment(Reduction reduction, DType dtype, absl::Span<std::byte> data);

}  // namespace podsim
