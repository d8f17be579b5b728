// JAX's mesh: devices in an array with named axes.
//
//   DeviceMesh mesh{.axes = {"data", "model"}, .shape = {2, 4}};
//   *mesh.GroupsAlong({"model"});  // {{0, 1, 2, 3}, {4, 5, 6, 7}}
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"

namespace podsim {

// Lists of device ids.
using DeviceGroups = std::vector<std::vector<int>>;

struct DeviceMesh {
  std::vector<std::string> axes;
  Shape shape;
  // Flat and row-major. Unset is 0, 1, 2...
  std::optional<std::vector<int>> device_ids;

  // Each group runs along the given axes, the first of them major.
  absl::StatusOr<DeviceGroups> GroupsAlong(const std::vector<std::string>& along) const;
};

// XLA's `replica_groups`: "{{0,1},{2,3}}", "[2,2]<=[4]" or "mesh['a'=2,'b'=2] {'b'}".
absl::StatusOr<DeviceGroups> ParseDeviceGroups(std::string_view text);

}  // namespace podsim
