#include "podsim/fakes/parallel_device.h"

#include "podsim/tests/fakes/kit.h"

namespace podsim {
namespace {

TEST(ParallelDevice, PacksComputesReducesAndUnpacks) {
  FakeCluster cluster("gpu-2");
  ParallelDevice both = *ParallelDevice::Create(cluster.devices(), {.is_async = true});
  const ParallelTensor x = *both.Pack({*Tensor::Of<float>({}, {1}), *Tensor::Of<float>({}, {2})});
  const auto scale = [](int component, const KernelData& data) {
    data.Write<float>(0)[0] = data.Read<float>(0)[0] * (component == 0 ? 10.0F : 100.0F);
    return absl::OkStatus();
  };
  const ParallelTensor y = *both.Execute({.name = "scale", .inputs = {x}, .body = scale});
  const ParallelTensor sum = *both.Collective({.op = CollectiveOp::kAllReduce}, y);
  EXPECT_THAT(*both.Unpack(sum), testing::Each(HoldsValues({210})));
  for (const ParallelTensor& tensor : {x, y, sum}) ASSERT_OK(both.Free(tensor));
  EXPECT_THAT(cluster.CheckClean(), Succeeds());
  EXPECT_THAT(both.Pack({Tensor()}),
              Mentions("1 component does not suit the parallel device of GPU:0 and GPU:1"));
}

TEST(ParallelDevice, BlocksOnlyAtItsLimit) {
  const auto after_five_ops = [](const ParallelOptions& options) {
    FakeCluster cluster("gpu-2");
    ParallelDevice both = *ParallelDevice::Create(cluster.devices(), options);
    for (int i = 0; i < 5; ++i) EXPECT_THAT(both.Execute({.cost = {.time = 1ms}}), Succeeds());
    return cluster.now();
  };
  EXPECT_EQ(after_five_ops({}), 5ms);
  EXPECT_EQ(after_five_ops({.is_async = true}), 0ms);
  EXPECT_EQ(after_five_ops({.is_async = true, .max_in_flight = 2}), 3ms);
}

TEST(ParallelDevice, AFailureCancelsTheOthersAndThenClears) {
  FakeCluster cluster("gpu-2");
  ASSERT_OK(cluster.Inject(Fault::Slow(1, 1000)));
  ParallelDevice both = *ParallelDevice::Create(cluster.devices());
  const auto fails_on_first = [](int component, const KernelData&) {
    return component == 0 ? absl::DataLossError("first") : absl::OkStatus();
  };
  EXPECT_THAT(both.Execute({.cost = {.time = 1ms}, .body = fails_on_first}), Mentions("first"));
  EXPECT_EQ(cluster.now(), 1ms);
  EXPECT_THAT(cluster, HasNoLiveBuffers() && HasNoHazards());
  EXPECT_THAT(both.Execute({}), Succeeds());
}

TEST(ParallelDevice, GivesFullNamesAcrossHosts) {
  FakeCluster cluster(R"({"preset": "switch", "count": 2})");
  EXPECT_EQ(ParallelDevice::Create(cluster.devices())->SummarizeDeviceNames()[1],
            "/job:worker/replica:0/task:1/device:GPU:0");
}

}  // namespace
}  // namespace podsim
