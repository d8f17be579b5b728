// Shardy and XLA may name a part of a mesh's axis. "x":(2)4 is the sub-axis of size 4 that follows
// sub-axes whose sizes multiply to 2, its pre-size.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/sharding/device_mesh.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {

struct AxisRef {
  std::string name;
  int64_t pre_size = 1;
  // Unset is the whole axis.
  std::optional<int64_t> size;
};
using AxisRefs = std::vector<AxisRef>;

struct SplitMesh {
  // The same devices, with an axis for each sub-axis.
  DeviceMesh mesh;
  // For each list of references, the axes of `mesh` that it stands for.
  PartitionSpec spec;
};

// Throws BadInput for an unsound mesh, an unknown axis, or sub-axes that do not divide their axis.
SplitMesh SplitIntoSubAxes(const DeviceMesh& mesh, const std::vector<AxisRefs>& lists);

}  // namespace podsim
