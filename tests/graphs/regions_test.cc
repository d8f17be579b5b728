#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/placement/layout.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/replication/replication.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/graphs/support.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

RegionSharding DrawSharding(int cores) {
  const int kind = Draw(0, 4);
  if (kind == 0 || cores == 1) return {"{replicated}"};
  if (kind == 1) return {Cat("{maximal device=", Draw(0, cores - 1), "}")};
  const int rows = cores == 4 && Draw(0, 1) == 0 ? 2 : (Draw(0, 1) == 0 ? 1 : cores);
  const int copies = cores == 4 && rows < 4 && kind == 2 ? 2 : 1;
  return {
      Sharding::Tiled({rows, cores / rows / copies}, DrawPermutation(cores), copies)->ToString()};
}

NodeDef DrawOp(int number) {
  const auto earlier = [&] { return Cat("n", Draw(0, number - 1)); };
  NodeDef node{
      .name = Cat("n", number),
      .op = std::array{"AddV2", "MatMul", "Sub", "Relu", "Transpose", "CrossReplicaSum"}.at(
          Draw(0, 5)),
      .inputs = {earlier()}};
  if (node.op != "Relu")
    node.inputs.push_back(
        node.op == "Transpose" ? "swap" : (node.op == "CrossReplicaSum" ? "all" : earlier()));
  if (node.op == "MatMul")
    node.attrs = {{"transpose_a", {Draw(0, 1) == 1}}, {"transpose_b", {Draw(0, 1) == 1}}};
  return node;
}

// The reference has no region: each replica's nodes are written out, and sums are AddN.
TEST(TpuRegions, GiveTheValuesOfOneDevice) {
  const Topology pod = Topology::Preset("tpu-v3-32");
  CheckProperty(
      [&] {
        const int cores = 1 << Draw(0, 2);
        const int replicas = Draw(1, 5);
        const int64_t size = Draw(1, 5);
        ReplicatedRegion region{
            .replicas = replicas,
            .args = {{"n0"}, {"n1", {"in1_0"}, true}},
            .outputs = {"n6"},
            .cores_per_replica = cores,
            .arg_shardings = {{"n0", DrawSharding(cores)}, {"n1", DrawSharding(cores)}},
            .output_shardings = {DrawSharding(cores)}};
        Graph graph({Constant("swap", *Tensor::Of<int32_t>({2}, {1, 0})),
                     Constant("all", *Tensor::Iota(DType::kS32, {1, replicas})),
                     Constant("in1_0", *Tensor::Random(DType::kS32, {size, size}, 99))});
        GraphRunOptions options{.check = true};
        const std::vector<int> order = DrawPermutation(32);
        for (int i = 0; i < replicas * cores; ++i) {
          const DeviceSpec& core = pod.device(pod.numbered()[order[i]]);
          options.tpu.device_assignment.insert(
              options.tpu.device_assignment.end(),
              {core.coords[0], core.coords[1], core.coords[2], core.core_on_chip});
        }
        for (int replica = 0; replica < replicas; ++replica) {
          graph.Add(Constant(region.args[0].inputs.emplace_back(Cat("n0_", replica)),
                             *Tensor::Random(DType::kS32, {size, size}, replica)));
          options.fetch.push_back(Cat("step:", replica));
        }
        Graph plain = graph;
        GraphRunOptions plain_options;
        for (int number = 2; number <= 6; ++number) region.body.push_back(DrawOp(number));
        for (int replica = 0; replica < replicas; ++replica) {
          plain.Add({.name = Cat("n1_", replica), .op = "Identity", .inputs = {"in1_0"}});
          plain_options.fetch.push_back(Cat("n6_", replica));
          for (NodeDef node : region.body) {
            if (node.op == "CrossReplicaSum")
              node = {node.name, "AddN", std::vector(replicas, node.inputs[0])};
            for (int i = 0; i < std::ssize(node.inputs); ++i)
              Append(node.inputs[i],
                     node.inputs[i] == "swap" ? "" : Cat("_", node.op == "AddN" ? i : replica));
            Append(node.name, "_", replica);
            plain.Add(std::move(node));
          }
        }
        graph.Add({.name = "step",
                   .op = "Replicate",
                   .region = std::make_shared<const ReplicatedRegion>(std::move(region))});
        const auto truth = RunOn("cpu-1", plain, plain_options);
        const std::string values = ValuesOf(RunOn("tpu-v3-32", graph, options));
        Require(truth.ok() && values == ValuesOf(truth), Cat(values, " against ", ValuesOf(truth)));
        Require(PlaceGraph(*ExpandRegions(graph, pod, options.tpu), pod).ok());
      },
      200);
}

constexpr const char* kClusterFunc = R"(
  func.func @main(%a: tensor<4xf32>, %b: tensor<f32>) -> tensor<4xf32> {
    %step = "tf_device.cluster_func"(%a, %b) {func = @f, num_cores_per_replica = 2 : i64, topology = "", device_assignment = [0, 0, 0, 1, 1, 0, 0, 0],
        input_sharding_configuration = ["\08\03\1A\01\02\22\02\00\01", "\08\01\1A\01\01\22\01\01"], output_sharding_configuration = ["\08\03\1A\01\02\22\02\00\01"]}
        : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    return %step : tensor<4xf32>
  }
  func.func private @f(%x: tensor<4xf32>, %y: tensor<f32>) -> tensor<4xf32> {
    %m = "tf.Mul"(%x, %y) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %host = "tf.Neg"(%m) {_xla_outside_compilation = "0"} : (tensor<4xf32>) -> tensor<4xf32>
    return %host : tensor<4xf32>
  })";

TEST(TpuRegions, AreRewrittenIntoSplitsExecutionsAndJoins) {
  const Graph graph = GraphOf(kClusterFunc, ".mlir");
  const Topology pod = Topology::Preset("tpu-v3-8");
  const TpuRewrite rewrite = *RewriteForTpu(graph, pod);
  EXPECT_THAT(rewrite.core_args, ElementsAre(ElementsAre("a_in"), ElementsAre("a_in", "b_in")));
  const Placement placed = *PlaceGraph(rewrite.graph, pod);
  std::vector<std::string> nodes;
  for (int node = 2; node < rewrite.graph.size(); ++node)
    nodes.push_back(Cat(rewrite.graph.op(node), " ", pod.ShortName(placed.devices[node])));
  EXPECT_THAT(
      Join(nodes),
      HasSubstr("_TPUCompileMlir CPU:0, XlaSplitND CPU:0, TPUExecute TPU:1, TPUExecute TPU:2, Neg "
                "CPU:0, _XlaRecvAtHost CPU:0, _XlaSendFromHost CPU:0, XlaConcatND CPU:0"));
  const auto result =
      RunOn("tpu-v3-8", graph,
            {{{"a", *Tensor::Iota(DType::kF32, {4})}, {"b", *Tensor::Of<float>({}, {-2})}}});
  EXPECT_EQ(ValuesOf(result), "0 2 4 6");
  EXPECT_EQ(result->compiles.at(0).compile_device_type, "XLA_TPU_JIT");
}

TEST(TpuRegions, AreClusteredFromTensorFlow1) {
  const Graph graph = GraphOf(R"([
    {"name": "a", "op": "Const", "attrs": {"value": {"dtype": "f32", "shape": [], "values": [2]}}},
    {"name": "b", "op": "Neg", "inputs": ["a"]}, {"name": "in", "op": "TPUReplicatedInput", "inputs": ["a", "b"]},
    {"name": "meta", "op": "TPUReplicateMetadata", "attrs": {"_tpu_replicate": "c", "num_replicas": 2, "device_assignment": [0, 0, 0, 0, 0, 0, 0, 1]}},
    {"name": "y", "op": "Mul", "inputs": ["in", "a", "^meta"], "attrs": {"_tpu_replicate": "c"}},
    {"name": "out", "op": "TPUReplicatedOutput", "inputs": ["y"]}, {"name": "z", "op": "Identity", "inputs": ["out:1"]}])");
  EXPECT_EQ(ValuesOf(RunOn("tpu-v3-8", graph, {.fetch = {"out:0", "z"}})), "4; -4");
}

TEST(Regions, TensorFlowHoistsAStatefulOpAndARunDoesNot) {
  const Graph graph = GraphOf(R"([
    {"name": "v", "op": "VarHandleOp", "attrs": {"dtype": "f32"}}, {"name": "one", "op": "Const", "attrs": {"value": {"dtype": "f32", "shape": [], "fill": 1}}},
    {"name": "step", "op": "Replicate", "replicas": 3, "body": [{"name": "add", "op": "AssignAddVariableOp", "inputs": ["v", "one"]}]},
    {"name": "read", "op": "ReadVariableOp", "inputs": ["v", "^step"]}])");
  EXPECT_THAT(ReplicateRegion(graph, Topology::Preset("cpu-1"))->warnings,
              ElementsAre(HasSubstr("hoists the stateful 'add'")));
  EXPECT_EQ(ValuesOf(RunOn("cpu-1", graph, {{{"v", *Tensor::Of<float>({}, {0})}}, {"read"}})), "3");
}

// It is written once, so it can follow only one replica's input: the first's.
TEST(Regions, AHoistedNodeThatIsColocatedWithAnArgGoesToTheFirstReplicasInput) {
  const Graph graph = GraphOf(R"([
    {"name": "a", "op": "Const", "device": "GPU:1", "attrs": {"value": {"dtype": "f32", "shape": [], "fill": 2}}},
    {"name": "b", "op": "Const", "device": "GPU:2", "attrs": {"value": {"dtype": "f32", "shape": [], "fill": 3}}},
    {"name": "step", "op": "Replicate", "replicas": 2, "args": {"x": ["a", "b"]}, "outputs": ["y"], "body": [
      {"name": "ten", "op": "Const", "colocate_with": ["x"], "attrs": {"value": {"dtype": "f32", "shape": [], "fill": 10}}},
      {"name": "y", "op": "Mul", "inputs": ["x", "ten"], "colocate_with": ["x"]}]}])");
  const Topology topology = Topology::Preset("gpu-4");
  EXPECT_THAT(ReplicateRegion(graph, topology)->hoisted, ElementsAre("ten"));
  const Graph expanded = ExpandRegions(graph, topology).value();
  const Placement placement = PlaceGraph(expanded, topology).value();
  const auto id_of = [&](const char* node) {
    return topology.device(placement.devices[expanded.Find(node).value()]).id;
  };
  EXPECT_EQ(id_of("step/ten"), 1);
  EXPECT_EQ(id_of("step/replica_0/y"), 1);
  EXPECT_EQ(id_of("step/replica_1/y"), 2);
  EXPECT_EQ(ValuesOf(RunOn("gpu-4", graph, {.fetch = {"step:0", "step:1"}})), "20; 30");
}

TEST(Layout, CancelsTransposesInPairs) {
  const Graph graph({{.name = "x", .op = "Placeholder", .attrs = {{"dtype", {"f32"}}}},
                     {.name = "a", .op = "Conv2D", .inputs = {"x", "x"}},
                     {.name = "relu", .op = "Relu", .inputs = {"a"}},
                     {.name = "b", .op = "MaxPool", .inputs = {"relu"}}});
  const Layout layout = *AssignLayout(graph, Topology::Preset("gpu-1"), DataFormat::kNchw);
  std::vector<std::string> left;
  for (const LayoutTranspose& transpose : layout.transposes)
    left.push_back(Cat(transpose.tensor, " ", NameOf(transpose.to)));
  EXPECT_EQ(layout.inserted, 4);
  EXPECT_THAT(left, ElementsAre("x:0 NCHW", "b:0 NHWC"));
}

TEST(Clusters, SayWhyANodeIsLeftOutAndPartsSayWhatTheyTake) {
  EXPECT_EQ(
      FailuresOf(
          R"({"topology": {"devices": ["/task:0/device:CPU:0", "/task:1/device:GPU:0"]}, "graph": [
      {"name": "x", "op": "Placeholder", "device": "CPU:0", "attrs": {"dtype": "f32"}}, {"name": "a", "op": "Neg", "inputs": ["x"], "device": "CPU:0"},
      {"name": "b", "op": "Neg", "inputs": ["a"], "device": "GPU:0"}], "steps": [
      {"do": "cluster", "min_size": 1, "expect": {"clusters": [{"nodes": ["b"], "compile_device_type": "XLA_GPU_JIT"}], "left_out": {"a": {"$contains": "cpu_global_jit"}}}},
      {"do": "cluster", "min_size": 1, "cpu_global_jit": true, "expect": {"clusters": [{"nodes": ["a", "b"]}]}},
      {"do": "partition", "by": "host", "expect": {"hosts": {
        "/job:localhost/replica:0/task:0": {"local": true, "inputs": [{"tensor": "x:0"}], "results": [{"tensor": "a:0"}]},
        "/job:localhost/replica:0/task:1": {"local": false, "inputs": [{"tensor": "a:0", "device": {"$contains": "CPU:0"}}], "results": []}}}}]})"),
      "");
}

}  // namespace
}  // namespace podsim
