#include "podsim/sim/sharding/device_mesh.h"

#include <algorithm>
#include <set>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/xla/mesh_text.h"
#include "podsim/sim/sharding/xla/xla_scanner.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidMesh(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidMesh, pieces...);
}

absl::Status Validate(const DeviceMesh& mesh) {
  if (mesh.axes.size() != mesh.shape.size()) {
    return InvalidMesh("the mesh names ", Counted(std::ssize(mesh.axes), "axis", "axes"),
                       ", but its shape is ", Bracketed(mesh.shape));
  }
  if (const absl::Status status = CheckDeviceGrid(mesh.shape); !status.ok()) {
    return InvalidMesh("the mesh's shape ", status.message());
  }
  std::set<std::string_view> names;
  for (const std::string& axis : mesh.axes) {
    if (!names.insert(axis).second)
      return InvalidMesh("the mesh has two axes named ", Quoted(axis));
  }
  if (mesh.device_ids && std::ssize(*mesh.device_ids) != Product(mesh.shape)) {
    return InvalidMesh("a mesh of shape ", Bracketed(mesh.shape), " needs ", Product(mesh.shape),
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

absl::StatusOr<DeviceGroups> ScanGroups(XlaScanner& scanner) {
  if (IsAtXlaMesh(scanner)) return ScanMeshGroups(scanner);
  DeviceGroups groups;
  if (scanner.Take("{")) {
    if (scanner.Take("}")) return groups;
    do {
      PODSIM_ASSIGN_OR_RETURN(const Shape group, scanner.List("{", "}"));
      groups.emplace_back(group.begin(), group.end());
    } while (scanner.Take(","));
    PODSIM_RETURN_IF_ERROR(scanner.Expect("}"));
    return groups;
  }
  PODSIM_ASSIGN_OR_RETURN(const Shape shape, scanner.List("[", "]"));
  PODSIM_RETURN_IF_ERROR(scanner.Expect("<="));
  PODSIM_ASSIGN_OR_RETURN(const std::vector<int> devices, scanner.Iota());
  if (shape.size() != 2 || Product(shape) != std::ssize(devices)) {
    return absl::InvalidArgumentError(
        Cat(Bracketed(shape), " is no [groups, size] of ", devices.size(), " devices"));
  }
  return Rows(devices, shape[1]);
}

}  // namespace

absl::StatusOr<DeviceGroups> DeviceMesh::GroupsAlong(const std::vector<std::string>& along) const {
  PODSIM_RETURN_IF_ERROR(Validate(*this));
  Shape minor;
  int64_t size = 1;
  for (const std::string& name : along) {
    const int64_t axis = std::find(axes.begin(), axes.end(), name) - axes.begin();
    if (axis == std::ssize(axes)) {
      return InvalidMesh(Unknown("mesh axis", name, {axes.begin(), axes.end()}));
    }
    if (std::count(minor.begin(), minor.end(), axis) > 0) {
      return InvalidMesh("the mesh axis ", Quoted(name), " is used twice");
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
  XlaScanner scanner(text);
  absl::StatusOr<DeviceGroups> groups = ScanGroups(scanner);
  const absl::Status status = groups.ok() ? scanner.ExpectEnd() : groups.status();
  if (status.ok()) return groups;
  return Refuse(Reason::kInvalidCollective, "cannot read the groups ", Quoted(text), ": ",
                status.message());
}

}  // namespace podsim
