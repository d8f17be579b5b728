// Devices laid out in an array, as XLA's shardings, meshes and replica groups have them.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"

namespace podsim {

// Positive sizes, within the limits on rank and devices. A failure continues a sentence, and has no
// reason yet: the caller knows what the grid is for.
absl::Status CheckDeviceGrid(const Shape& grid);

// Counts from 0, reshapes to `dims`, transposes by `perm` and flattens.
absl::StatusOr<std::vector<int>> IotaDevices(const Shape& dims, const Shape& perm);

}  // namespace podsim
