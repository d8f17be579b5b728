#include <set>

#include "podsim/sim/tpu/assign_cores.h"
#include "podsim/sim/tpu/create_mesh.h"
#include "podsim/sim/tpu/plan_cores.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

TEST(PlanCores, ARingOfReplicasStepsOneChipAtATime) {
  const CorePlan plan = *PlanCores(Topology::Preset("tpu-v4-128"), {.replicas = 64});
  ASSERT_EQ(plan.size(), 64);
  for (size_t replica = 0; replica < plan.size(); ++replica) {
    int hops = 0;
    for (int axis = 0; axis < 3; ++axis) {
      hops += std::abs(plan[replica][0][axis] - plan[(replica + 1) % 64][0][axis]);
    }
    EXPECT_EQ(hops, 1) << "after replica " << replica;
  }
}

TEST(PlanCores, EveryPlanIsALegalAssignment) {
  const Topology pod = Topology::Preset("tpu-v3-32");
  int planned = 0;
  CheckProperty([&] {
    const PlanCoresOptions options{.replicas = Draw(1, 8),
                                   .computation_shape = {Draw(1, 2), Draw(1, 2), 1, Draw(1, 2)},
                                   .computation_stride = {Draw(1, 2), 1, 1, 1}};
    const absl::StatusOr<CorePlan> plan = PlanCores(pod, options);
    if (!plan.ok()) return;
    ++planned;
    const auto assigned =
        AssignCores(pod, {.replicas = options.replicas,
                          .cores_per_replica = static_cast<int>((*plan)[0].size()),
                          .device_assignment = FlattenPlan(*plan)});
    Require(assigned.ok(), Outcome(assigned));
  });
  EXPECT_GT(planned, 50);
}

TEST(AssignCores, RefusesByName) {
  EXPECT_THAT(Outcome(AssignCores(Topology::Preset("gpu-2"), {})),
              HasSubstr("no host lists TPU_SYSTEM:0"));
  EXPECT_THAT(
      Outcome(AssignCores(Topology::Preset("tpu-v3-8"),
                          {.replicas = 2, .device_assignment = {0, 0, 0, 0, 0, 0, 0, 0}})),
      HasSubstr("core 0 of replica 1 is assigned to [0, 0, 0, 0], which an earlier core has"));
  const Topology hostless = Topology::FromJson(R"({"devices": ["TPU_SYSTEM:0", "TPU:0"]})");
  EXPECT_THAT(Outcome(AssignCores(hostless, {})), HasSubstr("needs a CPU:0"));
}

TEST(CreateMesh, RefusesTheSplitsThatJaxFailsAt) {
  const Topology pod = Topology::Preset("tpu-v5p-4x4x20");
  EXPECT_THAT(Outcome(CreateMesh(pod, {.shape = {32, 10}, .allow_split_physical_axes = true})),
              HasSubstr("JAX fails to split an axis of 10"));
  EXPECT_EQ(Outcome(CreateMesh(pod, {.shape = {8, 40}, .allow_split_physical_axes = true})), "ok");
}

TEST(CreateMesh, HoldsEveryDeviceOnce) {
  const Topology pod = Topology::Preset("tpu-v5p-4x4x12");
  CheckProperty([&] {
    Shape shape(Draw(1, 4), 1);
    for (const int factor : {2, 2, 2, 2, 2, 2, 3})
      shape[Draw(0, static_cast<int>(shape.size()) - 1)] *= factor;
    const auto ids =
        CreateMesh(pod, {.shape = shape, .allow_split_physical_axes = true}).value().device_ids;
    Require(ids.size() == 192 && std::set(ids.begin(), ids.end()).size() == 192);
  });
}

}  // namespace
}  // namespace podsim
