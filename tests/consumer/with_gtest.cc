#include "podsim/fakes/gtest/gtest.h"
#include "podsim/fakes/gtest/scenarios.h"

PODSIM_GTEST_SCENARIOS(Regression, "scenarios");

TEST(Consumer, BreaksOneCallOfAMock) {
  podsim::FakeCluster cluster("gpu-2");
  testing::NiceMock<podsim::MockDevice> gpu(cluster.device("GPU:1"));
  EXPECT_CALL(gpu, Launch).WillOnce(testing::Return(absl::InternalError("no")));
  EXPECT_THAT(gpu.Launch({.name = "k"}), podsim::Mentions("no"));
  EXPECT_THAT(cluster, podsim::HasNoLiveBuffers());
}
