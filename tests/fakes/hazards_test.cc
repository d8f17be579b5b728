#include "podsim/fakes/devices/fake_memory.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tests/fakes/kit.h"

namespace podsim {
namespace {

class Hazards : public testing::Test {
 protected:
  // The first hazard, once the streams are idle.
  absl::Status Found() {
    gpu.SynchronizeAll().IgnoreError();
    return cluster.hazards().empty() ? absl::OkStatus() : cluster.hazards()[0];
  }

  FakeCluster cluster{"gpu-1"};
  Device& gpu = cluster.device(0);
  Stream side = *gpu.CreateStream("side");
  Buffer x = *gpu.Allocate({.name = "x", .bytes = 8});
};

TEST_F(Hazards, TwoStreamsRaceHoweverFarApartInTime) {
  const int line = __LINE__;
  ASSERT_OK(gpu.Launch({.name = "write", .writes = {x}}));
  ASSERT_OK(cluster.Sleep(100ms));
  ASSERT_OK(gpu.Launch({.name = "read", .reads = {x}, .stream = side}));
  EXPECT_THAT(Found(), FailsWith(Reason::kDataRace) &&
                           Mentions(Cat("'write' at hazards_test.cc:", line + 1,
                                        " writes it on stream 'compute'")) &&
                           Mentions(Cat("'read' at hazards_test.cc:", line + 3,
                                        " reads it on stream 'side'")));
}

TEST_F(Hazards, EventsSynchronizingDisjointRangesAndSharedReadsAreSound) {
  ASSERT_OK(gpu.Launch({.writes = {{x, 0, 4}}}));
  ASSERT_OK(gpu.Launch({.writes = {{x, 4, 4}}, .stream = side}));
  ASSERT_OK(gpu.Wait({}, *gpu.Record(side)));
  ASSERT_OK(gpu.Launch({.reads = {x}, .writes = {x}}));
  ASSERT_OK(gpu.Synchronize({}));
  ASSERT_OK(gpu.Launch({.reads = {x}}));
  ASSERT_OK(gpu.Launch({.reads = {x}, .stream = side}));
  ASSERT_OK(Found());
  ASSERT_OK(gpu.Free(x));
  EXPECT_THAT(cluster.CheckClean(), Succeeds());
}

TEST_F(Hazards, AReadBeforeItsCopyEnds) {
  const HostBuffer host = HostBuffer::Zeros(8);
  ASSERT_OK(gpu.CopyToDevice({.from = HostBuffer::Of<double>({1}), .to = x}));
  ASSERT_OK(gpu.CopyToHost({.from = x, .to = host}));
  ASSERT_OK(cluster.Sleep(100ms));
  EXPECT_THAT(host.Read<double>(), ElementsAre(1));
  EXPECT_THAT(Found(), Mentions("read before its copy") &&
                           Mentions("the test reads it at hazards_test.cc:"));
}

TEST_F(Hazards, AHostBufferChangedInFlight) {
  HostBuffer host = HostBuffer::Of<double>({1});
  ASSERT_OK(gpu.CopyToDevice({.from = host, .to = x}));
  host.Write<double>({2});
  EXPECT_THAT(Found(), Mentions("changed while its copy"));
}

TEST_F(Hazards, BorrowedMemoryChangedInFlight) {
  double value = 1;
  ASSERT_OK(gpu.CopyToDevice({.from = HostBuffer::Borrow(&value, 8), .to = x}));
  value = 2;
  EXPECT_THAT(Found(), Mentions("changed while 'copy to device'"));
}

TEST_F(Hazards, AFreeThatDoesNotWait) {
  ASSERT_OK(gpu.Launch({.name = "write", .writes = {x}}));
  ASSERT_OK(cluster.Sleep(100ms));
  ASSERT_OK(gpu.Free(x));
  EXPECT_THAT(Found(), FailsWith(Reason::kUseAfterFree, Mentions("'write' at")));
}

TEST_F(Hazards, AUseAfterFreeAndADoubleFree) {
  ASSERT_OK(gpu.Free(x));
  EXPECT_THAT(gpu.Launch({.name = "late", .reads = {x}}),
              FailsWith(Reason::kUseAfterFree, Mentions("before 'late'")));
  EXPECT_THAT(gpu.Free(x), Mentions("and again"));
}

TEST_F(Hazards, AReadOfWhatNothingWrote) {
  ASSERT_OK(gpu.Launch({.writes = {{x, 0, 6}}}));
  ASSERT_OK(gpu.Launch({.name = "read", .reads = {x}}));
  EXPECT_THAT(Found(), FailsWith(Reason::kUninitializedRead, Mentions("byte 6 of the buffer 'x'")));
}

TEST_F(Hazards, PendingWorkAndThenALeakAtTheEnd) {
  ASSERT_OK(gpu.Launch({.name = "forgotten"}));
  ASSERT_OK(cluster.Sleep(100ms));
  EXPECT_THAT(cluster.CheckClean(), FailsWith(Reason::kPendingWork, Mentions("'forgotten' at")));
  ASSERT_OK(Found());
  EXPECT_THAT(cluster.CheckClean(),
              FailsWith(Reason::kLeak, Mentions("'x' of 256 B, allocated at hazards_test.cc:")));
}

TEST_F(Hazards, AnEmptyRangeRacesWithNothing) {
  ASSERT_OK(gpu.Launch({.writes = {x}}));
  ASSERT_OK(gpu.Launch({.writes = {{x, 4, 0}}, .stream = side}));
  EXPECT_THAT(Found(), Succeeds());
}

TEST_F(Hazards, CollectivesOfOneChannelOnTwoStreams) {
  const CollectiveSpec barrier{.op = CollectiveOp::kBarrier};
  ASSERT_OK(gpu.Collective({.spec = barrier}));
  ASSERT_OK(gpu.Collective({.spec = barrier, .channel = 1, .stream = side}));
  ASSERT_OK(Found());
  ASSERT_OK(gpu.Collective({.spec = barrier}));
  ASSERT_OK(gpu.Collective({.spec = barrier, .stream = side}));
  EXPECT_THAT(Found(), Mentions("one group and channel"));
}

TEST_F(Hazards, BorrowedMemoryMayStageACopyButNotOnTwoStreams) {
  double staging = 0;
  ASSERT_OK(gpu.CopyToDevice({.from = HostBuffer::Of<double>({1}), .to = x}));
  ASSERT_OK(gpu.CopyToHost({.from = x, .to = HostBuffer::Borrow(&staging, 8)}));
  ASSERT_OK(gpu.CopyToDevice({.from = HostBuffer::Borrow(&staging, 8), .to = x}));
  ASSERT_OK(Found());
  ASSERT_OK(gpu.CopyToHost({.from = x, .to = HostBuffer::Borrow(&staging, 8)}));
  ASSERT_OK(gpu.CopyToHost({.from = x, .to = HostBuffer::Borrow(&staging, 8), .stream = side}));
  EXPECT_THAT(Found(), Mentions("two streams use a host buffer"));
}

TEST_F(Hazards, ACallbackMayKeepItsBufferAlive) {
  const auto keeping = [&](const Buffer& buffer) -> Done {
    const auto free = [this, buffer](const void*) { gpu.Free(buffer).IgnoreError(); };
    return [guard = std::shared_ptr<void>(nullptr, free)](const absl::Status&) {};
  };
  ASSERT_OK(gpu.Launch({.writes = {x}, .done = keeping(x)}));
  ASSERT_OK(Found());
  EXPECT_THAT(cluster, HasNoLiveBuffers());
  // This one is still pending when the cluster goes.
  ASSERT_OK(gpu.Launch({.done = keeping(*gpu.Allocate({}))}));
}

TEST(ByteSet, AgreesWithABitmap) {
  CheckProperty(
      [] {
        ByteSet set;
        std::vector<bool> bits(20);
        for (int turn = 0; turn < 12; ++turn) {
          const int begin = Draw(0, 20);
          const int end = Draw(begin, 20);
          const auto gap =
              std::find(bits.begin() + begin, bits.begin() + end, false) - bits.begin();
          Require(set.FirstGap(begin, end).value_or(end) == gap);
          const bool adds = Draw(0, 2) > 0;
          adds ? set.Add(begin, end) : set.Remove(begin, end);
          std::fill(bits.begin() + begin, bits.begin() + end, adds);
        }
      },
      500);
}

}  // namespace
}  // namespace podsim
