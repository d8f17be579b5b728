#include "podsim/sim/scenario/backend.h"

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

absl::StatusOr<DeviceName> ParseAndMerge(const std::string& text,
                                         const std::optional<std::string>& merge_with, bool soft) {
  PODSIM_ASSIGN_OR_RETURN(DeviceName name, DeviceName::Parse(text));
  if (!merge_with) return name;
  PODSIM_ASSIGN_OR_RETURN(const DeviceName other, DeviceName::Parse(*merge_with));
  return MergeDeviceNames(name, other, soft);
}

}  // namespace

const Backend& Backend::Reference() {
  static const Backend kReference = {.device_name = ParseAndMerge,
                                     .devices = &Topology::Match,
                                     .place = PlaceGraph,
                                     .partition = PartitionGraph,
                                     .pick_xla_device = PickXlaDevice,
                                     .cluster = ClusterGraph,
                                     .layout = AssignLayout,
                                     .replicate = ReplicateRegion,
                                     .tpu_rewrite = RewriteForTpu,
                                     .assign_cores = AssignCores,
                                     .plan_cores = PlanCores,
                                     .mesh = CreateMesh,
                                     .shard = &Sharding::TilesOf,
                                     .reshard = Reshard,
                                     .collective = RunCollective,
                                     .run = RunGraph};
  return kReference;
}

}  // namespace podsim
