// Orders devices into a logical mesh, as JAX's create_device_mesh and create_hybrid_device_mesh do:
//
//   DeviceGrid grid = *CreateMesh(Topology::Preset("tpu-v4-32"), {.shape = {4, 4}});
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct MeshOptions {
  // With `dcn_shape`, that of each slice.
  Shape shape;
  // How the slices are arranged.
  std::optional<Shape> dcn_shape;
  // Keeps each host's devices in one block, for the few shapes that allow it.
  bool contiguous_submeshes = false;
  bool allow_split_physical_axes = false;
};

struct DeviceGrid {
  Shape shape;
  // Flat and row-major.
  std::vector<int> device_ids;
};

absl::StatusOr<DeviceGrid> CreateMesh(const Topology& topology, const MeshOptions& options);

}  // namespace podsim
