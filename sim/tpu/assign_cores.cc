#include "podsim/sim/tpu/assign_cores.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/tpu/internal/tpu_system.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidAssignment(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidCoreAssignment, pieces...);
}

absl::Status TakeInOrder(const TpuSystem& system, const AssignCoresOptions& options,
                         CoreAssignment& assignment) {
  if (options.tpu_topology)
    return InvalidAssignment("a tpu_topology needs a device_assignment too");
  const size_t per_task = system.tasks[0].size();
  const auto total = static_cast<int64_t>(system.tasks.size() * per_task);
  constexpr char kWayOut[] = "\n  For any other layout, give a \"device_assignment\".";
  if (total == 0) return InvalidAssignment("the TPU hosts have no TPUs");
  if (options.replicas != 1 && options.replicas != total) {
    return InvalidAssignment("there are ", Counted(total, "TPU core"),
                             ", so there can be 1 replica or ", total, ", not ", options.replicas,
                             options.replicas < total ? kWayOut : "");
  }
  if (options.cores_per_replica != 1) {
    return InvalidAssignment("without an assignment a replica has one core, not ",
                             options.cores_per_replica, kWayOut);
  }
  for (int replica = 0; replica < options.replicas; ++replica) {
    assignment.devices.push_back({system.tasks[replica / per_task][replica % per_task]});
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckedMesh> MeshOf(const Topology& topology, const TpuSystem& system,
                                   const std::optional<TpuMesh>& given) {
  PODSIM_ASSIGN_OR_RETURN(const TpuMesh mesh, given ? *given : system.DefaultMesh(topology));
  if (mesh.num_tasks != std::ssize(system.tasks) ||
      mesh.num_tpu_devices_per_task != std::ssize(system.tasks[0])) {
    return Refuse(Reason::kInvalidTpuTopology, "the tpu_topology has ",
                  Counted(mesh.num_tasks, "task"), " of ",
                  Counted(mesh.num_tpu_devices_per_task, "TPU"), ", but the machine has ",
                  system.tasks.size(), " of ", system.tasks[0].size());
  }
  return CheckedMesh::Check(mesh);
}

absl::Status TakeByCoords(const TpuSystem& system, const CheckedMesh& mesh,
                          const AssignCoresOptions& options, CoreAssignment& assignment) {
  const int64_t count = int64_t{options.replicas} * options.cores_per_replica;
  const std::vector<int>& flat = options.device_assignment;
  if (options.replicas < 1 || flat.size() % 4 != 0 || std::ssize(flat) / 4 != count) {
    return InvalidAssignment("device_assignment needs four numbers for each of ", options.replicas,
                             " x ", options.cores_per_replica, " cores, but has ", flat.size());
  }
  const size_t per_task = system.tasks[0].size();
  const auto [width, height, depth, cores] = mesh.shape();
  // A core's number gives its task, and its place in that.
  PODSIM_CHECK(mesh.cores().size() == system.tasks.size() * per_task);
  std::vector<bool> is_taken(mesh.cores().size());
  assignment.devices.resize(options.replicas);
  assignment.device_ids.resize(options.replicas);
  for (int i = 0; i < count; ++i) {
    const int replica = i / options.cores_per_replica;
    const CoreCoords at = CoordsAt(flat, i);
    const absl::StatusOr<int> core = mesh.CoreAt(at);
    if (!core.ok() || is_taken[*core]) {
      return InvalidAssignment("core ", i % options.cores_per_replica, " of replica ", replica,
                               " is assigned to ", Bracketed(at), ", ",
                               core.ok() ? "which an earlier core has" : core.status().message());
    }
    is_taken[*core] = true;
    assignment.devices[replica].push_back(system.tasks[*core / per_task][*core % per_task]);
    // XLA's ids count through a chip's cores, then x, then y, then z.
    const auto [x, y, z, core_on_chip] = at;
    const int chip = (((z * height) + y) * width) + x;
    assignment.device_ids[replica].push_back((chip * cores) + core_on_chip);
  }
  return absl::OkStatus();
}

absl::StatusOr<int> HostCpu(const Topology& topology, int index) {
  if (const std::optional<int> cpu = topology.HostCpuOf(index)) return *cpu;
  return Refuse(Reason::kInvalidTpuTopology, "the TPU host ",
                topology.hosts()[topology.host_of(index)].name, " needs a CPU:0");
}

}  // namespace

absl::StatusOr<CoreAssignment> AssignCores(const Topology& topology,
                                           const AssignCoresOptions& options) {
  PODSIM_ASSIGN_OR_RETURN(const TpuSystem system,
                          TpuSystem::Find(topology, options.slice, "TPU_SYSTEM"));
  CoreAssignment assignment;
  if (options.device_assignment.empty()) {
    PODSIM_RETURN_IF_ERROR(TakeInOrder(system, options, assignment));
  } else {
    PODSIM_ASSIGN_OR_RETURN(const CheckedMesh mesh, MeshOf(topology, system, options.tpu_topology));
    PODSIM_RETURN_IF_ERROR(TakeByCoords(system, mesh, options, assignment));
  }
  PODSIM_CHECK(std::ssize(assignment.devices) == options.replicas);
  PODSIM_ASSIGN_OR_RETURN(assignment.compilation_device, HostCpu(topology, system.leader));
  for (const std::vector<int>& replica : assignment.devices) {
    std::vector<int>& hosts = assignment.hosts.emplace_back();
    for (const int tpu : replica) {
      PODSIM_ASSIGN_OR_RETURN(const int cpu, HostCpu(topology, tpu));
      hosts.push_back(cpu);
    }
  }
  return assignment;
}

}  // namespace podsim
