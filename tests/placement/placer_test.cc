#include "podsim/sim/placement/placer.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/placement/partition.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

NodeDef NoOp(std::string name, DeviceRef device = {}, std::vector<std::string> with = {}) {
  return {.name = std::move(name),
          .op = "NoOp",
          .device = std::move(device),
          .colocate_with = std::move(with)};
}

NodeDef Source(std::string name, const char* dtype, DeviceRef device = {}) {
  return {.name = std::move(name),
          .op = "Placeholder",
          .device = std::move(device),
          .attrs = {{"dtype", {dtype}}}};
}

// The short names of the devices, or the refusal.
std::string Placed(const std::vector<NodeDef>& nodes, const PlaceOptions& options = {}) {
  const Topology topology = Topology::Preset("gpu-2");
  const absl::StatusOr<Placement> placed = PlaceGraph(Graph(nodes), topology, options);
  if (!placed.ok()) return Outcome(placed);
  std::vector<std::string> names;
  for (const int device : placed->devices) names.push_back(topology.ShortName(device));
  return Join(names, " ");
}

TEST(Placer, ShapesFollowInputsAndConstantsFollowConsumers) {
  EXPECT_EQ(Placed({Source("x", "f32"),
                    {.name = "y", .op = "Relu", .inputs = {"x"}, .device = 1},
                    {.name = "shape", .op = "Shape", .inputs = {"y"}},
                    {.name = "z", .op = "Relu", .inputs = {"y"}}}),
            "GPU:1 GPU:1 GPU:1 GPU:0");
}

TEST(Placer, PrefersTheDefaultDevice) {
  EXPECT_EQ(Placed({NoOp("a"), NoOp("b", "/gpu:*")}, {.default_device = "CPU:0"}), "CPU:0 GPU:0");
}

TEST(Placer, AConflictGivesOnlyTheShortestChain) {
  EXPECT_EQ(Placed({NoOp("a", "GPU:0"), NoOp("far1", {}, {"a"}), NoOp("far2", {}, {"far1"}),
                    NoOp("near", {}, {"far2", "a"}), NoOp("b", "GPU:1", {"near"})}),
            "colocation_conflict: 'a' and 'b' must share a device, but ask for different ones\n"
            "  'a' asks for /device:GPU:0\n"
            "  'near' is colocated with 'a'\n"
            "  'b' is colocated with 'near'\n"
            "  'b' asks for /device:GPU:1\n"
            "  Drop one request, or set \"soft_placement\": true.");
}

TEST(Placer, BlamesTheNodesWhoseKernelsClashAndNotThoseBetween) {
  NodeDef cpu = NoOp("cpu", {}, {"g"});
  NodeDef gpu = NoOp("gpu", {}, {"g"});
  cpu.kernels = {{"CPU"}};
  gpu.kernels = {{"GPU"}};
  EXPECT_THAT(Placed({NoOp("first", {}, {"g"}), cpu, gpu}),
              HasSubstr("'gpu' and 'cpu' must share"));
}

TEST(Placer, KeepsAListOfStringsOnTheHost) {
  const auto placed = [](const char* dtype) {
    return Placed({Source("items", dtype, "CPU:0"),
                   Source("shape", "s32", "CPU:0"),
                   {.name = "list",
                    .op = "TensorListFromTensor",
                    .inputs = {"items", "shape"},
                    .device = "CPU:0",
                    .attrs = {{"element_dtype", {dtype}}}},
                   {.name = "length", .op = "TensorListLength", .inputs = {"list"}}});
  };
  EXPECT_EQ(placed("f32"), "CPU:0 CPU:0 CPU:0 GPU:0");
  EXPECT_EQ(placed("string"), "CPU:0 CPU:0 CPU:0 CPU:0");
}

TEST(Placer, RefusesGraphsThatTensorFlowWouldNotImport) {
  EXPECT_THAT(Placed({{.name = "a", .op = "Matmul"}}),
              AllOf(HasSubstr("unknown_op"), HasSubstr("Did you mean 'MatMul'?"),
                    HasSubstr("\"kernels\"")));
  EXPECT_THAT(Placed({{.name = "a", .op = "NoOp", .inputs = {"^a"}}}), HasSubstr("cycle"));
  EXPECT_THAT(Placed({{.name = "a", .op = "Relu", .inputs = {"b"}}}),
              HasSubstr("no node has that name"));
  EXPECT_THAT(Placed({Source("x", "string"), {.name = "y", .op = "Relu", .inputs = {"x"}}}),
              HasSubstr("not defined for T=string"));
  EXPECT_THAT(Placed({{.name = "r", .op = "Replicate"}}), HasSubstr("unsupported"));
}

TEST(Placer, TakesAChainAMillionDeepInReverseOrder) {
  constexpr int kDepth = 1'000'000;
  Graph graph;
  for (int i = kDepth; i > 0; --i) {
    graph.Add({.name = Cat(i), .op = "Identity", .inputs = {Cat(i - 1)}});
  }
  graph.Add({.name = "0", .op = "VarHandleOp", .device = "GPU:1", .attrs = {{"dtype", {"f32"}}}});
  const auto placed = PlaceGraph(graph, Topology::Preset("gpu-2"), {.explain = {Cat(kDepth)}});
  ASSERT_EQ(Outcome(placed), "ok");
  EXPECT_EQ(std::count(placed->devices.begin(), placed->devices.end(), 2), kDepth + 1);
  EXPECT_THAT(placed->explanations[0], HasSubstr("999990 more ties"));
}

TEST(Placer, MeetsEveryDemandOrNamesTwoThatClash) {
  const Topology topology = Topology::Preset("gpu-2");
  CheckProperty([&] {
    std::vector<NodeDef> nodes(Draw(1, 8));
    const int last = static_cast<int>(nodes.size()) - 1;
    for (int i = 0; i <= last; ++i) {
      nodes[i] = NoOp(Cat(i), std::array{"", "", "", "GPU:0", "GPU:1", "/cpu:*"}[Draw(0, 5)],
                      {Cat(Draw(0, last))});
    }
    const auto placed = PlaceGraph(Graph(nodes), topology);
    if (!placed.ok()) {
      const auto words = Split(ToStd(placed.status().message()), '\'');
      const DeviceRef& a = nodes[*ParseInt(words[1])].device;
      const DeviceRef& b = nodes[*ParseInt(words[3])].device;
      Require(!a.empty() && !b.empty() && a != b, Outcome(placed));
      return;
    }
    for (int i = 0; i <= last; ++i) {
      Require(topology.NameOf(nodes[i].device)->Matches(topology.device(placed->devices[i]).name));
      Require(placed->devices[i] == placed->devices[*ParseInt(nodes[i].colocate_with[0])]);
    }
  });
}

TEST(Partition, MovesASwitchToItsDataAndSendsEachTensorOnce) {
  const Graph graph({Source("x", "f32", "CPU:0"),
                     Source("p", "pred", "CPU:0"),
                     {.name = "s", .op = "Switch", .inputs = {"x", "p"}, .device = "GPU:0"},
                     {.name = "sum", .op = "AddV2", .inputs = {"s:1", "s:1", "^p"}}});
  const Topology topology = Topology::Preset("gpu-1");
  const Partition cut = *PartitionGraph(graph, topology);
  const std::string& cpu = topology.full_name(0);
  const std::string& gpu = topology.full_name(1);
  EXPECT_THAT(cut.parts.at(cpu), ElementsAre("p", "s", "x"));
  EXPECT_EQ(cut.transfers, (std::vector<PartitionTransfer>{{"^p", cpu, gpu}, {"s:1", cpu, gpu}}));
}

}  // namespace
}  // namespace podsim
