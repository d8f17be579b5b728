// JAX's create_device_mesh. Small TPU slices have fixed orders, which follow a ring of their links.
// A larger one is a torus, whose axes are shared out among the mesh's axes; see torus_mesh.cc.
#include "podsim/sim/tpu/create_mesh.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/xla/device_grid.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"
#include "podsim/sim/tpu/internal/torus_mesh.h"

namespace podsim {
namespace {

using Devices = std::vector<const DeviceSpec*>;

template <typename... Pieces>
absl::Status InvalidMesh(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidMesh, pieces...);
}

// Applies `order` to each run of as many devices.
std::vector<int> Reordered(const Devices& devices, const std::vector<int>& order = {0}) {
  PODSIM_CHECK(devices.size() % order.size() == 0);
  std::vector<int> ids;
  for (size_t run = 0; run < devices.size(); run += order.size()) {
    for (const int position : order) ids.push_back(*devices[run + position]->id);
  }
  return ids;
}

// JAX's fixed rings through the v5 and v6 boards. Empty for other sizes.
std::vector<int> BoardOrder(Devices devices, const Shape& shape, bool is_v5p) {
  // The greatest coords, in lexicographic order as JAX compares them.
  std::vector<int> bounds;
  for (const DeviceSpec* device : devices) bounds = std::max(bounds, device->coords);
  const auto spans = [&](int x, int y, int z, size_t count) {
    return devices.size() == count && bounds == std::vector{x - 1, y - 1, z - 1};
  };
  // By z, then y, then x.
  std::stable_sort(devices.begin(), devices.end(), [](const DeviceSpec* a, const DeviceSpec* b) {
    return std::lexicographical_compare(a->coords.rbegin(), a->coords.rend(), b->coords.rbegin(),
                                        b->coords.rend());
  });
  if (spans(2, 2, 2, 8)) {
    return Reordered(devices, is_v5p ? std::vector{0, 1, 3, 2, 6, 7, 5, 4}
                                     : std::vector{0, 4, 2, 6, 1, 5, 3, 7});
  }
  if (is_v5p) return {};
  if (spans(2, 2, 1, 4)) return Reordered(devices, {0, 1, 3, 2});
  if (devices.size() == 8) return Reordered(devices, {0, 1, 2, 3, 7, 6, 5, 4});
  if (spans(4, 4, 1, 16) && std::count(shape.begin(), shape.end(), 16) > 0) {
    return Reordered(devices, {0, 1, 2, 3, 7, 6, 5, 9, 10, 11, 15, 14, 13, 12, 8, 4});
  }
  return {};
}

// A ring through a tray of eight cores.
std::vector<int> TrayOrder(const Devices& devices) {
  return Reordered(devices, {0, 1, 2, 3, 6, 7, 4, 5});
}

// JAX has no order for a type that it does not know, so one that fills a grid gets a TPU's.
bool IsVendorGrid(const Devices& devices) {
  const std::string& type = devices.back()->type();
  const auto has_coords = [](const DeviceSpec* device) { return device->coords.size() == 3; };
  return type != "TPU" && type != "GPU" && type != "CPU" &&
         std::ranges::all_of(devices, has_coords) && PhysicalGrid(devices).ok();
}

// The orders that need no coords. Empty for a TPU that does.
std::vector<int> OrderByKind(const Devices& devices, const Shape& shape) {
  const DeviceSpec& last = *devices.back();
  if (last.kind == "TPU v2" || last.kind == "TPU v3") {
    const bool in_trays = devices.size() == 8 || (!shape.empty() && shape.back() == 8);
    return in_trays ? TrayOrder(devices) : Reordered(devices);
  }
  const bool is_square =
      (last.kind == "TPU v4 lite" || last.kind == "TPU8i") && devices.size() == 4;
  if (is_square) return Reordered(devices, {0, 1, 3, 2});
  if (last.type() == "TPU") return {};
  std::vector<int> ids = Reordered(devices);
  if (last.type() == "GPU") std::sort(ids.begin(), ids.end());
  return ids;
}

absl::StatusOr<std::vector<int>> MeshOneSlice(const Devices& devices, const MeshOptions& options) {
  const size_t count = devices.size();
  const Shape& shape = options.shape;
  if (Product(shape) != std::ssize(devices)) {
    return InvalidMesh("a mesh of shape ", Bracketed(shape), " holds ",
                       Counted(Product(shape), "device"), ", but must hold all ", count,
                       options.dcn_shape ? " of a slice" : "");
  }
  if (IsVendorGrid(devices)) {
    MeshOptions splitting = options;
    splitting.allow_split_physical_axes = true;
    return FoldTorus(*PhysicalGrid(devices), splitting);
  }
  std::vector<int> by_kind = OrderByKind(devices, shape);
  if (!by_kind.empty()) return by_kind;

  for (const DeviceSpec* device : devices) {
    if (device->coords.size() == 3) continue;
    return InvalidMesh(device->name.ToString(), " needs x, y, z \"coords\" to be placed in a mesh");
  }
  const std::string& kind = devices.back()->kind;
  if (kind == "TPU v5 lite" || kind == "TPU v6 lite" || kind == "TPU v5p") {
    std::vector<int> ids = BoardOrder(devices, shape, kind == "TPU v5p");
    if (!ids.empty()) return ids;
  }
  PODSIM_ASSIGN_OR_RETURN(DeviceGrid torus, PhysicalGrid(devices));
  const bool is_tpu7 = kind == "TPU7x" || kind == "TPU7";
  const bool is_stack_of_trays =
      count % 8 == 0 && count <= 32 && torus.shape[0] <= 2 && torus.shape[1] <= 2;
  if (is_tpu7 && is_stack_of_trays) return TrayOrder(devices);
  return FoldTorus(std::move(torus), options);
}

// Each slice becomes one block of the result.
absl::StatusOr<DeviceGrid> MeshSlices(const std::map<int, Devices>& slices,
                                      const MeshOptions& options) {
  if (options.contiguous_submeshes)
    return InvalidMesh("give dcn_shape or contiguous_submeshes, not both");
  Shape outer = *options.dcn_shape;
  if (!CheckDeviceGrid(outer).ok() || Product(outer) != std::ssize(slices)) {
    return InvalidMesh("dcn_shape ", Bracketed(outer), " must hold all of the topology's ",
                       Counted(std::ssize(slices), "slice"));
  }
  std::vector<int> ids;
  for (const auto& [number, slice] : slices) {
    PODSIM_ASSIGN_OR_RETURN(const std::vector<int> block, MeshOneSlice(slice, options));
    ids.insert(ids.end(), block.begin(), block.end());
  }
  // As in np.block, the shorter shape gains leading axes.
  Shape inner = options.shape;
  const size_t rank = std::max(inner.size(), outer.size());
  inner.insert(inner.begin(), rank - inner.size(), 1);
  outer.insert(outer.begin(), rank - outer.size(), 1);
  // `ids` has the outer axes and then the inner ones. An axis of the mesh joins one of each.
  DeviceGrid grid;
  Shape interleaved;
  for (int64_t axis = 0; axis < std::ssize(inner); ++axis) {
    grid.shape.push_back(outer[axis] * inner[axis]);
    interleaved.insert(interleaved.end(), {axis, std::ssize(inner) + axis});
  }
  outer.insert(outer.end(), inner.begin(), inner.end());
  PODSIM_CHECK(std::ssize(ids) == Product(grid.shape));
  grid.device_ids = Transposed(ids, outer, interleaved);
  return grid;
}

absl::StatusOr<DeviceGrid> MeshDevices(const std::vector<DeviceSpec>& all,
                                       const MeshOptions& options) {
  Devices devices;
  std::map<int, Devices> slices;
  for (const DeviceSpec& device : all) {
    if (!device.id) continue;
    devices.push_back(&device);
    slices[device.slice].push_back(&device);
  }
  if (options.dcn_shape) return MeshSlices(slices, options);
  PODSIM_ASSIGN_OR_RETURN(std::vector<int> ids, MeshOneSlice(devices, options));
  return DeviceGrid{options.shape, std::move(ids)};
}

// The devices by host, if each host is a vendor's grid of one size that no link joins to another.
std::map<int, Devices> SeparateVendorGrids(const Topology& topology) {
  std::map<int, Devices> hosts;
  for (const int index : topology.numbered())
    hosts[topology.host_of(index)].push_back(&topology.device(index));
  for (const auto& [host, devices] : hosts) {
    if (!IsVendorGrid(devices) || devices.size() != hosts.begin()->second.size()) return {};
  }
  const auto is_accelerator = [&](int node) {
    return node < topology.device_count() && topology.device(node).id;
  };
  for (const Link& link : topology.links()) {
    if (!is_accelerator(link.from) || !is_accelerator(link.to)) continue;
    if (topology.host_of(link.from) != topology.host_of(link.to)) return {};
  }
  return hosts;
}

// Only a network joins the hosts, so they take the first axes, which are meant for the least
// traffic.
absl::StatusOr<DeviceGrid> MeshHosts(const std::map<int, Devices>& hosts, MeshOptions options) {
  Shape& outer = options.dcn_shape.emplace();
  int64_t hosts_left = std::ssize(hosts);
  for (int64_t& size : options.shape) {
    outer.push_back(std::gcd(size, hosts_left));
    size /= outer.back();
    hosts_left /= outer.back();
  }
  return MeshSlices(hosts, options);
}

}  // namespace

absl::StatusOr<DeviceGrid> CreateMesh(const Topology& topology, const MeshOptions& options) {
  if (const absl::Status status = CheckDeviceGrid(options.shape); !status.ok()) {
    return InvalidMesh("the mesh's shape ", status.message());
  }
  const bool is_plain = !options.dcn_shape && !options.contiguous_submeshes;
  if (is_plain && Product(options.shape) == std::ssize(topology.numbered())) {
    const std::map<int, Devices> hosts = SeparateVendorGrids(topology);
    if (hosts.size() > 1) return MeshHosts(hosts, options);
  }
  absl::StatusOr<DeviceGrid> grid = MeshDevices(topology.devices(), options);
  // JAX orders by the kind, so an import that leaves it open has a mesh only if all kinds agree.
  for (const std::string& kind : topology.spec().possible_kinds) {
    std::vector<DeviceSpec> devices = topology.devices();
    for (DeviceSpec& device : devices) device.kind = kind;
    const absl::StatusOr<DeviceGrid> other = MeshDevices(devices, options);
    const bool agrees =
        other.ok() == grid.ok() && (!grid.ok() || other->device_ids == grid->device_ids);
    if (!agrees) return RequireKnownKind(topology, "JAX's order of this mesh");
  }
  return grid;
}

}  // namespace podsim
