// The TPUs come from the first of these that applies:
//
// 1. A `device_assignment`, in the options or on the region.
// 2. The region's virtual devices TPU_REPLICATED_CORE_0, TPU_REPLICATED_CORE_1...
// 3. TensorFlow's default assignment.
// 4. The first TPUs of the slice, with a warning, where TensorFlow would refuse.
#include "podsim/sim/replication/internal/tpu_region_cores.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <optional>
#include <set>
#include <string_view>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

// A number that is out of range stays so, for AssignCores to refuse.
int ClampToInt(int64_t number) {
  return static_cast<int>(std::clamp<int64_t>(number, -1, INT_MAX));
}

std::vector<int> IntsOf(const NodeAttrs& attrs, std::string_view name) {
  std::vector<int> numbers;
  for (const int64_t number : attrs.Integers(name).value_or(Shape()))
    numbers.push_back(ClampToInt(number));
  return numbers;
}

int IntOf(const NodeAttrs& attrs, std::string_view name) {
  return ClampToInt(attrs.Integer(name).value_or(0));
}

// By replica. Null unless the region declares that logical core.
const std::vector<DeviceRef>* DeclaredDevices(const Region& region, int core) {
  return region.FindVirtual(Cat("TPU_REPLICATED_CORE_", core));
}

int CountDeclaredCores(const Region& region) {
  int count = 0;
  while (DeclaredDevices(region, count) != nullptr) ++count;
  return count;
}

AssignCoresOptions CoreRequestOf(const Region& region, const ExpandOptions& options) {
  const NodeDef node = region.node();
  const NodeAttrs attrs(node.attrs);
  AssignCoresOptions request{.replicas = region.replicas(),
                             .cores_per_replica = CoresPerReplica(region),
                             .device_assignment = IntsOf(attrs, "device_assignment"),
                             .slice = IntOf(attrs, "slice")};
  if (attrs.Find("mesh_shape") != nullptr) {
    request.tpu_topology = {IntsOf(attrs, "mesh_shape"), IntOf(attrs, "num_tasks"),
                            IntOf(attrs, "num_tpu_devices_per_task"),
                            IntsOf(attrs, "device_coordinates")};
  }
  const bool options_apply = options.chosen.empty() || options.chosen == region.name();
  if (options_apply) {
    const TpuOptions& given = options.tpu;
    if (!given.device_assignment.empty()) request.device_assignment = given.device_assignment;
    if (given.tpu_topology) request.tpu_topology = given.tpu_topology;
    request.slice = given.slice.value_or(request.slice);
  }
  return request;
}

CoreAssignment EmptyAssignment(int replicas) {
  CoreAssignment assignment;
  assignment.devices.resize(replicas);
  assignment.hosts.resize(replicas);
  return assignment;
}

// Makes a device the replica's next logical core. False if its host has no CPU.
bool AddCore(const Topology& topology, int replica, int device, CoreAssignment& assignment) {
  const std::optional<int> host_cpu = topology.HostCpuOf(device);
  if (!host_cpu) return false;
  assignment.devices[replica].push_back(device);
  assignment.hosts[replica].push_back(*host_cpu);
  assignment.compilation_device = assignment.hosts[0][0];
  return true;
}

absl::StatusOr<CoreAssignment> TakeDeclaredCores(const Region& region, const Topology& topology,
                                                 int cores) {
  CoreAssignment assignment = EmptyAssignment(region.replicas());
  std::set<int> taken;
  for (int replica = 0; replica < region.replicas(); ++replica) {
    for (int core = 0; core < cores; ++core) {
      const DeviceRef& declared = (*DeclaredDevices(region, core))[replica];
      PODSIM_ASSIGN_OR_RETURN(const int device, topology.Find(declared));
      if (taken.contains(device))
        return region.Invalid("gives ", topology.ShortName(device), " to two logical cores");
      taken.insert(device);
      if (!AddCore(topology, replica, device, assignment))
        return region.Invalid("needs a CPU:0 on the host of ", topology.ShortName(device));
    }
  }
  // If the slice is a whole TPU system, its own host compiles.
  const int slice = topology.device(assignment.devices[0][0]).slice;
  const absl::StatusOr<CoreAssignment> system = AssignCores(topology, {.slice = slice});
  if (system.ok()) assignment.compilation_device = system->compilation_device;
  return assignment;
}

// Empty if the slice has too few, or if one lacks a host.
std::optional<CoreAssignment> TakeFirstTpus(const Topology& topology,
                                            const AssignCoresOptions& request) {
  CoreAssignment assignment = EmptyAssignment(request.replicas);
  const int64_t wanted = int64_t{request.replicas} * request.cores_per_replica;
  const std::string core_type = CoreTypeOf(topology);
  int taken = 0;
  for (int device = 0; device < topology.device_count() && taken < wanted; ++device) {
    const DeviceSpec& spec = topology.device(device);
    if (spec.type() != core_type || spec.slice != request.slice) continue;
    const int replica = taken / request.cores_per_replica;
    if (!AddCore(topology, replica, device, assignment)) return std::nullopt;
    ++taken;
  }
  if (taken < wanted) return std::nullopt;
  return assignment;
}

}  // namespace

int CoresPerReplica(const Region& region) {
  return region.def().cores_per_replica.value_or(std::max(CountDeclaredCores(region), 1));
}

absl::StatusOr<CoreAssignment> AssignRegionCores(const Region& region, const Topology& topology,
                                                 const ExpandOptions& options,
                                                 std::vector<std::string>& warnings) {
  const AssignCoresOptions request = CoreRequestOf(region, options);
  const int cores = request.cores_per_replica;
  if (cores < 1) return region.Invalid("needs a core for each replica, and has ", cores);
  const bool has_assignment = !request.device_assignment.empty();
  if (!has_assignment && CountDeclaredCores(region) >= cores)
    return TakeDeclaredCores(region, topology, cores);

  absl::StatusOr<CoreAssignment> assignment = AssignCores(topology, request);
  if (assignment.ok()) return assignment;

  const bool may_guess =
      !has_assignment && !request.tpu_topology && options.chosen != region.name();
  const std::optional<CoreAssignment> guess =
      may_guess ? TakeFirstTpus(topology, request) : std::nullopt;
  if (!guess) return WithContext(Cat("the region ", Quoted(region.name())), assignment.status());
  warnings.push_back(
      Cat("the region ", Quoted(region.name()),
          " has no device_assignment, which TensorFlow would ask for, and took the first ",
          Counted(int64_t{request.replicas} * cores, "TPU")));
  return *guess;
}

}  // namespace podsim
