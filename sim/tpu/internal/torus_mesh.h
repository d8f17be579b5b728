// JAX's general way of mapping a logical mesh onto a box of chips.
#pragma once

#include <vector>

#include "podsim/sim/tpu/create_mesh.h"

namespace podsim {

// The devices by x, y, z and, for the kinds that show two cores a chip, core. All have coords.
absl::StatusOr<DeviceGrid> PhysicalGrid(const std::vector<const DeviceSpec*>& devices);

// Ids, row-major in options.shape, which holds as many devices as the torus.
absl::StatusOr<std::vector<int>> FoldTorus(DeviceGrid torus, const MeshOptions& options);

}  // namespace podsim
