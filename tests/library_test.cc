// The examples of docs/library.md.
#include "podsim/sim/placement/placer.h"
#include "podsim/tests/support.h"

namespace {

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

}  // namespace
