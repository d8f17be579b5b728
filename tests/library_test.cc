// The examples of docs/library.md and docs/test-kit.md.
#include "podsim/fakes/gtest/gtest.h"
#include "podsim/sim/placement/placer.h"

namespace {

using namespace std::chrono_literals;

TEST(Library, PlacesAGraph) {
  const podsim::Topology machine = podsim::Topology::Preset("gpu-2");
  const podsim::Graph graph({
      {.name = "v", .op = "VarHandleOp", .device = "GPU:1", .attrs = {{"dtype", {"f32"}}}},
      {.name = "read", .op = "ReadVariableOp", .inputs = {"v"}},
  });
  const absl::StatusOr<podsim::Placement> placed = podsim::PlaceGraph(graph, machine);
  ASSERT_TRUE(placed.ok()) << placed.status();
  EXPECT_EQ(machine.ShortName(placed->devices[*graph.Find("read")]), "GPU:1");
}

TEST(Library, LaunchesAKernel) {
  podsim::FakeCluster cluster("gpu-1");
  podsim::Device& gpu = cluster.device("GPU:0");
  const podsim::HostBuffer host = podsim::HostBuffer::Of<float>({1, 2});
  const podsim::Buffer x = gpu.Allocate({.bytes = host.size()}).value();
  absl::Status status = gpu.CopyToDevice({.from = host, .to = x});
  status.Update(gpu.Launch({.name = "double",
                            .reads = {x},
                            .writes = {x},
                            .cost = {.time = 2ms},
                            .body = [](const podsim::KernelData& data) {
                              for (float& value : data.Write<float>(0)) value *= 2;
                              return absl::OkStatus();
                            }}));
  status.Update(gpu.CopyToHost({.from = x, .to = host}));
  status.Update(gpu.Synchronize({}));
  ASSERT_THAT(status, podsim::Succeeds());
  EXPECT_THAT(host.Read<float>(), testing::ElementsAre(2, 4));
}

}  // namespace
