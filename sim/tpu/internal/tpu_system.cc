#include "podsim/sim/tpu/internal/tpu_system.h"

#include <algorithm>
#include <climits>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidSystem(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidTpuTopology, pieces...);
}

struct TpuHost {
  int marker;
  std::vector<int> tpus;
};

std::vector<TpuHost> FindHosts(const Topology& topology, int slice, const std::string& marker,
                               const std::string& core_type) {
  std::vector<TpuHost> hosts;
  for (const int index : topology.Match({.type = marker, .id = 0})) {
    TpuHost host{index, {}};
    bool has_tpus = false;
    for (const int other : topology.hosts()[topology.host_of(index)].devices) {
      if (topology.device(other).type() != core_type) continue;
      has_tpus = true;
      if (topology.device(other).slice == slice) host.tpus.push_back(other);
    }
    const bool is_in_slice = has_tpus ? !host.tpus.empty() : topology.device(index).slice == slice;
    if (!is_in_slice) continue;
    std::sort(host.tpus.begin(), host.tpus.end(), [&](int a, int b) {
      return topology.device(a).name.id < topology.device(b).name.id;
    });
    hosts.push_back(std::move(host));
  }
  std::stable_sort(hosts.begin(), hosts.end(), [&](const TpuHost& a, const TpuHost& b) {
    return topology.device(a.marker).name.task < topology.device(b.marker).name.task;
  });
  return hosts;
}

}  // namespace

absl::StatusOr<TpuSystem> TpuSystem::Find(const Topology& topology, int slice, std::string marker) {
  const std::string core_type = CoreTypeOf(topology);
  if (core_type != "TPU") marker = core_type;
  const std::vector<TpuHost> hosts = FindHosts(topology, slice, marker, core_type);
  if (hosts.empty()) {
    const bool has_cores = !topology.Match({.type = core_type}).empty();
    return InvalidSystem(
        "no host", slice == 0 ? "" : Cat(" of slice ", slice), " lists ", marker,
        ":0, so there is no TPU system",
        has_cores ? "" : "\n  Accelerators of another type serve if they have \"coords\".");
  }
  TpuSystem system{.leader = hosts[0].marker};
  const auto host_name = [&](int index) { return topology.hosts()[topology.host_of(index)].name; };
  const DeviceName& first = topology.device(system.leader).name;
  for (const TpuHost& host : hosts) {
    const DeviceName& name = topology.device(host.marker).name;
    if (name.job != first.job || name.replica != first.replica) {
      return InvalidSystem("TPU hosts must share a job and a replica, but there are ",
                           host_name(system.leader), " and ", host_name(host.marker));
    }
    if (host.tpus.size() != hosts[0].tpus.size()) {
      return InvalidSystem("TPU hosts must have as many TPUs each, but ", host_name(system.leader),
                           " has ", hosts[0].tpus.size(), " and ", host_name(host.marker), " has ",
                           host.tpus.size());
    }
    system.tasks.push_back(host.tpus);
  }
  return system;
}

absl::StatusOr<TpuMesh> TpuSystem::DefaultMesh(const Topology& topology) const {
  TpuMesh mesh{.mesh_shape = {1, 1, 1, 1},
               .num_tasks = static_cast<int>(tasks.size()),
               .num_tpu_devices_per_task = static_cast<int>(tasks[0].size())};
  for (const std::vector<int>& task : tasks) {
    for (const int index : task) {
      const DeviceSpec& tpu = topology.device(index);
      if (tpu.coords.size() != 3) {
        return InvalidSystem(topology.ShortName(index),
                             " has no x, y, z coords to make a mesh from\n",
                             "  Give each TPU \"coords\", or the step a \"tpu_topology\".");
      }
      const CoreCoords at = {tpu.coords[0], tpu.coords[1], tpu.coords[2], tpu.core_on_chip};
      for (size_t axis = 0; axis < at.size(); ++axis) {
        mesh.device_coordinates.push_back(at[axis]);
        mesh.mesh_shape[axis] =
            std::max(mesh.mesh_shape[axis], std::min(at[axis], INT_MAX - 1) + 1);
      }
    }
  }
  return mesh;
}

absl::StatusOr<CheckedMesh> CheckedMesh::Check(const TpuMesh& mesh) {
  const std::vector<int>& shape = mesh.mesh_shape;
  if (shape.size() != 4 || *std::min_element(shape.begin(), shape.end()) < 1) {
    return InvalidSystem("mesh_shape needs four positive sizes (x, y, z, core), but is ",
                         Bracketed(shape));
  }
  if (Product(shape) > INT_MAX) {
    return InvalidSystem("the mesh ", Bracketed(shape), " has more places than the limit of ",
                         INT_MAX);
  }
  const int64_t count = int64_t{mesh.num_tasks} * mesh.num_tpu_devices_per_task;
  if (mesh.num_tasks < 0 || mesh.device_coordinates.size() % 4 != 0 ||
      std::ssize(mesh.device_coordinates) / 4 != count) {
    return InvalidSystem("device_coordinates needs four numbers for each of ", mesh.num_tasks,
                         " x ", mesh.num_tpu_devices_per_task, " TPUs, but has ",
                         mesh.device_coordinates.size());
  }
  CheckedMesh checked;
  checked.shape_ = CoordsAt(shape, 0);
  for (int core = 0; core < count; ++core) {
    const CoreCoords at = CoordsAt(mesh.device_coordinates, core);
    checked.cores_.push_back(at);
    const bool is_inside = checked.Contains(at);
    const auto [entry, is_new] = checked.positions_.emplace(at, core);
    if (is_inside && is_new) continue;
    return InvalidSystem(
        "TPU ", core % mesh.num_tpu_devices_per_task, " of task ",
        core / mesh.num_tpu_devices_per_task, " is at ", Bracketed(at),
        is_inside ? ", as an earlier TPU is" : Cat(", outside the mesh ", Bracketed(shape)));
  }
  return checked;
}

bool CheckedMesh::Contains(const CoreCoords& at) const {
  return std::equal(at.begin(), at.end(), shape_.begin(),
                    [](int position, int size) { return position >= 0 && position < size; });
}

absl::StatusOr<int> CheckedMesh::CoreAt(const CoreCoords& at) const {
  if (const auto found = positions_.find(at); found != positions_.end()) return found->second;
  return absl::InvalidArgumentError(Contains(at) ? "where there is no TPU"
                                                 : Cat("outside the mesh ", Bracketed(shape_)));
}

}  // namespace podsim
