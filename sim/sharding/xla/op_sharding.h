#pragma once

#include <vector>

#include "podsim/sim/sharding/sharding.h"

namespace podsim {

// The fields of XLA's OpSharding message, unchecked.
struct OpSharding {
  // With the message's own numbers.
  enum class Type : uint8_t { kReplicated, kMaximal, kTuple, kOther, kManual, kUnknown };

  Type type = Type::kReplicated;
  Shape tile_assignment_dimensions;
  std::vector<int> tile_assignment_devices;
  Shape iota_reshape_dims;
  Shape iota_transpose_perm;
  bool replicate_on_last_tile_dim = false;
  std::vector<Type> last_tile_dims;

  absl::StatusOr<Sharding> ToSharding() const;
};

}  // namespace podsim
