// Moves real values as a schedule says.
#pragma once

#include <map>

#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/collectives/schedule.h"

namespace podsim {

// The bit that a fault flips in each transfer that it strikes.
using Flips = std::map<TransferId, int64_t>;

// Refuses a dimension that is missing or does not divide.
absl::StatusOr<Shape> OutputShape(const CollectiveSpec& spec, const Shape& input, int members);

// `inputs` are by position, with one shape and dtype. If any lacks values, so does every output.
absl::StatusOr<std::vector<Tensor>> MoveValues(const CollectiveSpec& spec, const Schedule& schedule,
                                               const std::vector<Tensor>& inputs,
                                               const Flips& flips);

// `bit` wraps round at the end.
void FlipBit(absl::Span<std::byte> data, int64_t bit);

}  // namespace podsim
