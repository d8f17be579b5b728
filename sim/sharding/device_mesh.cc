#include "podsim/sim/sharding/device_mesh.h"

#include <algorithm>
#include <set>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/xla/device_grid.h"
#include "podsim/sim/sharding/xla/device_text.h"
#include "podsim/sim/sharding/xla/mesh_text.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidAxes(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidMesh, pieces...);
}

absl::Status Validate(const DeviceMesh& mesh) {
  if (mesh.axes.size() != mesh.shape.size()) {
    return InvalidAxes("the mesh names ", Counted(std::ssize(mesh.axes), "axis", "axes"),
                       ", but its shape is ", Bracketed(mesh.shape));
  }
  if (const absl::Status status = CheckDeviceGrid(mesh.shape); !status.ok()) {
    return InvalidAxes("the mesh's shape ", status.message());
  }
  std::set<std::string_view> names;
  for (const std::string& axis : mesh.axes) {
    if (!names.insert(axis).second)
      return InvalidAxes("the mesh has two axes named ", Quoted(axis));
  }
  if (mesh.device_ids && std::ssize(*mesh.device_ids) != Product(mesh.shape)) {
    return InvalidAxes("a mesh of shape ", Bracketed(mesh.shape), " needs ", Product(mesh.shape),
                       " device_ids, but has ", mesh.device_ids->size());
  }
  return absl::OkStatus();
}

DeviceGroups Rows(const std::vector<int>& flat, int64_t length) {
  DeviceGroups rows;
  for (auto row = flat.begin(); row != flat.end(); row += length) {
    rows.emplace_back(row, row + length);
  }
  return rows;
}

// `{{0,1},{2,3}}`
DeviceGroups ScanListedGroups(TextCursor& in) {
  DeviceGroups groups;
  in.Expect("{");
  if (in.Take("}")) return groups;
  do {
    const Shape group = ScanList(in, "{", "}");
    groups.emplace_back(group.begin(), group.end());
  } while (in.Take(","));
  in.Expect("}");
  return groups;
}

// `[2,2]<=[4]`
DeviceGroups ScanIotaGroups(TextCursor& in) {
  const Shape shape = ScanList(in, "[", "]");
  in.Expect("<=");
  const std::vector<int> devices = ScanIota(in);
  if (shape.size() != 2 || Product(shape) != std::ssize(devices))
    in.Fail(Cat(Bracketed(shape), " is no [groups, size] of ", devices.size(), " devices"));
  return Rows(devices, shape[1]);
}

DeviceGroups ScanGroups(TextCursor& in) {
  if (IsAtXlaMesh(in)) return ScanMeshGroups(in);
  return in.Peek() == '{' ? ScanListedGroups(in) : ScanIotaGroups(in);
}

}  // namespace

// Transposes the mesh so that the given axes are the most minor. Each row is then a group.
absl::StatusOr<DeviceGroups> DeviceMesh::GroupsAlong(const std::vector<std::string>& along) const {
  PODSIM_RETURN_IF_ERROR(Validate(*this));
  Shape minor;
  int64_t size = 1;
  for (const std::string& name : along) {
    const int64_t axis = std::find(axes.begin(), axes.end(), name) - axes.begin();
    if (axis == std::ssize(axes)) {
      return InvalidAxes(Unknown("mesh axis", name, {axes.begin(), axes.end()}));
    }
    if (std::count(minor.begin(), minor.end(), axis) > 0) {
      return InvalidAxes("the mesh axis ", Quoted(name), " is used twice");
    }
    minor.push_back(axis);
    size *= shape[axis];
  }
  Shape order;
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
    if (std::count(minor.begin(), minor.end(), axis) == 0) order.push_back(axis);
  }
  order.insert(order.end(), minor.begin(), minor.end());
  return Rows(Transposed(device_ids ? *device_ids : CountUp(Product(shape)), shape, order), size);
}

absl::StatusOr<DeviceGroups> ParseDeviceGroups(std::string_view text) {
  try {
    TextCursor in(text);
    DeviceGroups groups = ScanGroups(in);
    in.ExpectEnd();
    return groups;
  } catch (const BadInput& error) {
    return Refuse(Reason::kInvalidCollective, "cannot read the groups ", Quoted(text), ": ",
                  error.problem());
  }
}

}  // namespace podsim
