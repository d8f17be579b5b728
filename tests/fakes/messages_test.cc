#include "podsim/tests/fakes/kit.h"

namespace podsim {
namespace {

class DeviceMessages : public testing::Test {
 protected:
  Buffer Upload(Device& device, const std::vector<float>& values) {
    Buffer buffer = *device.Allocate({.bytes = std::ssize(values) * 4});
    EXPECT_THAT(device.CopyToDevice({.from = HostBuffer::Of(values), .to = buffer}), Succeeds());
    return buffer;
  }

  std::vector<float> Download(Device& device, const Buffer& buffer) {
    const HostBuffer host = HostBuffer::Zeros(buffer.bytes);
    EXPECT_THAT(device.CopyToHost({.from = buffer, .to = host}), Succeeds());
    EXPECT_THAT(device.Synchronize({}), Succeeds());
    return host.Read<float>();
  }

  FakeCluster cluster{"gpu-2"};
  Device& first = cluster.device(0);
  Device& second = cluster.device(1);
  Buffer x = Upload(first, {1, 2});
  Buffer y = Upload(second, {3, 4});
};

TEST_F(DeviceMessages, ASendMeetsItsReceive) {
  ASSERT_OK(first.Send({.range = x, .peer = 1}));
  ASSERT_OK(second.Receive({.range = y, .peer = 0}));
  EXPECT_THAT(Download(second, y), ElementsAre(1, 2));
  EXPECT_THAT(cluster.hazards(), IsEmpty());
}

TEST_F(DeviceMessages, TwoSendsBeforeTheirReceivesHang) {
  ASSERT_OK(first.Send({.range = x, .peer = 1}));
  ASSERT_OK(first.Receive({.range = x, .peer = 1}));
  ASSERT_OK(second.Send({.range = y, .peer = 0}));
  ASSERT_OK(second.Receive({.range = y, .peer = 0}));
  EXPECT_THAT(first.Synchronize({}),
              FailsWith(Reason::kDeadlock) && Mentions("send of 8 bytes at messages_test.cc"));
}

TEST_F(DeviceMessages, AGroupSwaps) {
  const Buffer from_second = Upload(first, {0, 0});
  ASSERT_OK(first.SendAndReceive({.sends = {{x, 1}}, .receives = {{from_second, 1}}}));
  ASSERT_OK(second.Send({.range = y, .peer = 0}));
  ASSERT_OK(second.Receive({.range = y, .peer = 0}));
  EXPECT_THAT(Download(first, from_second), ElementsAre(3, 4));
  EXPECT_THAT(Download(second, y), ElementsAre(1, 2));
}

TEST_F(DeviceMessages, SizesMustAgree) {
  ASSERT_OK(first.Send({.range = {x, 0, 4}, .peer = 1}));
  ASSERT_OK(second.Receive({.range = y, .peer = 0}));
  EXPECT_THAT(second.Synchronize({}), FailsWith(Reason::kCollectiveMismatch));
  EXPECT_THAT(first.Synchronize({}), FailsWith(Reason::kCollectiveMismatch));
}

TEST_F(DeviceMessages, ACancelledSendMeetsNothing) {
  ASSERT_OK(first.Synchronize({}));
  ASSERT_OK(first.Send({.range = {x, 0, 4}, .peer = 1}));
  ASSERT_OK(first.Cancel({}, absl::AbortedError("gave up")));
  EXPECT_THAT(first.Synchronize({}), Mentions("gave up"));
  ASSERT_OK(first.Send({.range = x, .peer = 1}));
  ASSERT_OK(second.Receive({.range = y, .peer = 0}));
  EXPECT_THAT(Download(second, y), ElementsAre(1, 2));
}

TEST_F(DeviceMessages, AReceiveFailsWhenItsPeerDies) {
  ASSERT_OK(cluster.Inject(Fault::Kill(0).At(1us)));
  ASSERT_OK(second.SendAndReceive({.receives = {{{y, 0, 4}, 0}, {{y, 4, 4}, 0, 1}}}));
  EXPECT_THAT(second.Synchronize({}), FailsWith(Reason::kDeviceLost));
}

TEST_F(DeviceMessages, TwoStreamsThatSendToOnePeerRace) {
  ASSERT_OK(first.Synchronize({}));
  ASSERT_OK(first.Send({.range = x, .peer = 1}));
  ASSERT_OK(first.Send({.range = x, .peer = 1, .stream = *first.CreateStream("side")}));
  EXPECT_THAT(cluster.hazards(), ElementsAre(FailsWith(Reason::kDataRace)));
}

TEST_F(DeviceMessages, OnlyTheRootNeedsTheLargeSideOfAGatherOrAScatter) {
  const Buffer all = Upload(second, {0, 0, 0, 0});
  ASSERT_OK(first.Collective({.spec = {.op = CollectiveOp::kGather, .root = 1}, .input = x}));
  ASSERT_OK(second.Collective(
      {.spec = {.op = CollectiveOp::kGather, .root = 1}, .input = y, .output = all}));
  EXPECT_THAT(Download(second, all), ElementsAre(1, 2, 3, 4));
  const std::vector<int> backwards = {1, 0};
  ASSERT_OK(
      first.Collective({.spec = {.op = CollectiveOp::kScatter}, .output = x, .group = backwards}));
  ASSERT_OK(second.Collective(
      {.spec = {.op = CollectiveOp::kScatter}, .input = all, .output = y, .group = backwards}));
  EXPECT_THAT(Download(first, x), ElementsAre(3, 4));
}

TEST_F(DeviceMessages, AnAllToAllTakesASizeForEachPeer) {
  const Buffer one = Upload(first, {0});
  const Buffer three = Upload(second, {0, 0, 0});
  constexpr CollectiveOp kOp = CollectiveOp::kAllToAll;
  ASSERT_OK(first.Collective({.spec = {.op = kOp, .send_sizes = {0, 2}, .recv_sizes = {0, 1}},
                              .input = x,
                              .output = one}));
  ASSERT_OK(second.Collective({.spec = {.op = kOp, .send_sizes = {1, 1}, .recv_sizes = {2, 1}},
                               .input = y,
                               .output = three}));
  EXPECT_THAT(Download(first, one), ElementsAre(3));
  EXPECT_THAT(Download(second, three), ElementsAre(1, 2, 4));
}

}  // namespace
}  // namespace podsim
