#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/fault.h"
#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/placement/clustering.h"
#include "podsim/sim/placement/passes/resource_devices.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/graphs/support.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

Tensor Int(int value) { return *Tensor::Of<int32_t>({}, {value}); }

TEST(GraphRun, FollowsSwitchAndMerge) {
  const Graph graph({Constant("x", Int(3)),
                     {.name = "p", .op = "Placeholder", .attrs = {{"dtype", {"pred"}}}},
                     {.name = "s", .op = "Switch", .inputs = {"x", "p"}},
                     {.name = "no", .op = "Neg", .inputs = {"s:0"}, .device = "CPU:1"},
                     {.name = "yes", .op = "Square", .inputs = {"s:1"}},
                     {.name = "m", .op = "Merge", .inputs = {"no", "yes"}}});
  const auto run = [&](bool choice, std::vector<std::string> fetch) {
    return ValuesOf(
        RunOn("cpu-2", graph,
              {{{"p", *Tensor::Filled(DType::kPred, {}, choice ? 1 : 0)}}, std::move(fetch)}));
  };
  EXPECT_EQ(run(true, {"m", "m:1"}), "9; 1");
  EXPECT_EQ(run(false, {"m", "m:1"}), "-3; 0");
  EXPECT_THAT(run(true, {"no"}), HasSubstr("a branch that was not taken"));
}

TEST(GraphRun, TurnsALoopOfFramesAcrossDevices) {
  const auto enter = [](const char* name, const char* input, bool is_constant) {
    return NodeDef{.name = name,
                   .op = "Enter",
                   .inputs = {input},
                   .attrs = {{"frame_name", {"f"}}, {"is_constant", {is_constant}}}};
  };
  const Graph graph({Constant("one", Int(1)),
                     Constant("limit", Int(100)),
                     enter("start", "one", false),
                     enter("bound", "limit", true),
                     {.name = "i", .op = "Merge", .inputs = {"start", "next"}},
                     {.name = "less", .op = "Less", .inputs = {"i", "bound"}},
                     {.name = "go", .op = "LoopCond", .inputs = {"less"}},
                     {.name = "s", .op = "Switch", .inputs = {"i", "go"}},
                     {.name = "twice", .op = "AddV2", .inputs = {"s:1", "s:1"}, .device = "CPU:1"},
                     {.name = "next", .op = "NextIteration", .inputs = {"twice"}},
                     {.name = "out", .op = "Exit", .inputs = {"s"}}});
  EXPECT_EQ(ValuesOf(RunOn("cpu-2", graph, {.fetch = {"out"}})), "128");
}

constexpr const char* kFunctions = R"(
  func.func @main(%v: tensor<!tf_type.resource<tensor<f32>>> {tf.device = "CPU:1"}, %n: tensor<i32>) -> tensor<f32> {
    %w:2 = "tf.While"(%n, %v) {cond = @more, body = @body} : (tensor<i32>, tensor<!tf_type.resource>) -> (tensor<i32>, tensor<!tf_type.resource>)
    %r = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource>) -> tensor<f32>
    %c = "tf.If"(%w#0, %r) {then_branch = @negate, else_branch = @square} : (tensor<i32>, tensor<f32>) -> tensor<f32>
    %d = func.call @negate(%c) : (tensor<f32>) -> tensor<f32>
    return %d : tensor<f32>
  }
  func.func private @more(%i: tensor<i32>, %h: tensor<!tf_type.resource>) -> tensor<i32> { return %i : tensor<i32> }
  func.func private @body(%i: tensor<i32>, %h: tensor<!tf_type.resource>) -> (tensor<i32>, tensor<!tf_type.resource>) {
    %f = "tf.Cast"(%i) : (tensor<i32>) -> tensor<f32>
    "tf.AssignAddVariableOp"(%h, %f) : (tensor<!tf_type.resource>, tensor<f32>) -> ()
    %one = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %j = "tf.Sub"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    return %j, %h : tensor<i32>, tensor<!tf_type.resource>
  }
  func.func private @negate(%x: tensor<f32>) -> tensor<f32> { %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32> return %y : tensor<f32> }
  func.func private @square(%x: tensor<f32>) -> tensor<f32> { %y = "tf.Square"(%x) : (tensor<f32>) -> tensor<f32> return %y : tensor<f32> })";

TEST(GraphRun, CallsFunctionsWhereTheirVariablesAre) {
  const Graph graph = GraphOf(kFunctions, ".mlir");
  const auto result = RunOn("cpu-2", graph, {{{"v", *Tensor::Of<float>({}, {1})}, {"n", Int(3)}}});
  ASSERT_EQ(ValuesOf(result), "-49");
  EXPECT_THAT(result->races, IsEmpty());
  EXPECT_GT(result->run.devices[1].computing, Duration(0));
  const Topology machine = Topology::Preset("cpu-2");
  EXPECT_THAT(InferResourceDevices(graph, machine, *PlaceGraph(graph, machine))["body"]["h"],
              ElementsAre(1));
  EXPECT_THAT(ValuesOf(RunOn("cpu-2", graph, {.shape_only = true})),
              HasSubstr("its condition has no value"));
  EXPECT_THAT(ValuesOf(RunOn("cpu-2", graph, {{{"n", Int(3)}}})),
              HasSubstr("uninitialized_variable"));
}

TEST(GraphRun, AnOpWithoutAKernelGivesOnlyItsShape) {
  const Graph graph = GraphOf(R"(func.func @main(%x: tensor<2xf32>) -> tensor<3xf32> {
      %made = "tf.opA"(%x) : (tensor<2xf32>) -> tensor<3xf32> %y = "tf.Neg"(%made) : (tensor<3xf32>) -> tensor<3xf32> return %y : tensor<3xf32> })",
                              ".mlir");
  const Tensor x = *Tensor::Of<float>({2}, {1, 2});
  EXPECT_THAT(ValuesOf(RunOn("cpu-1", graph, {{{"x", x}}})),
              AllOf(HasSubstr("unsupported"), HasSubstr("'made' (opA)")));
  EXPECT_EQ(ValuesOf(RunOn("cpu-1", graph, {.shape_only = true})), "f32[3]");
  EXPECT_EQ(RunOn("cpu-1", graph, {{{"x", x}}, {"^y"}})->shape_only_ops.at(0).op, "opA");
}

TEST(GraphRun, RefusesACheckThatItCannotMake) {
  const Graph graph(
      {Constant("size", *Tensor::Of<int32_t>({1}, {2})),
       {.name = "noise", .op = "RandomUniform", .inputs = {"size"}, .attrs = {{"dtype", {"f32"}}}},
       {.name = "checked", .op = "CheckNumerics", .inputs = {"noise"}}});
  EXPECT_THAT(Outcome(RunOn("cpu-1", graph, {})), HasSubstr("its check needs 'noise'"));
  EXPECT_EQ(ValuesOf(RunOn("cpu-1", graph, {.fetch = {"checked"}, .shape_only = true})), "f32[2]");
}

TEST(GraphRun, RefusesAnAttrOfTheWrongType) {
  const Graph graph(
      {Constant("x", *Tensor::Of<int32_t>({1}, {0})),
       {.name = "y", .op = "Sum", .inputs = {"x", "x"}, .attrs = {{"keep_dims", {"true"}}}}});
  EXPECT_THAT(Outcome(RunOn("cpu-1", graph, {})), HasSubstr("'keep_dims' must be true or false"));
}

TEST(GraphRun, ACompiledCallStaysOnOneDevice) {
  const auto run = [](const char* device, const char* op) {
    const std::string text = Cat(
        R"(func.func @main(%v: tensor<!tf_type.resource<tensor<f32>>> {tf.device = "CPU:1"}) -> tensor<f32> {
          %y = "tf.StatefulPartitionedCall"(%v) {f = @f, _XlaMustCompile = true, device = ")",
        device,
        R"("} : (tensor<!tf_type.resource>) -> tensor<f32>
          return %y : tensor<f32> }
        func.func private @f(%h: tensor<!tf_type.resource>) -> tensor<f32> {
          %x = "tf.ReadVariableOp"(%h) : (tensor<!tf_type.resource>) -> tensor<f32>
          %y = "tf.)",
        op, R"("(%x) {device = "CPU:7"} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32> })");
    return ValuesOf(RunOn("cpu-2", GraphOf(text, ".mlir"), {{{"v", *Tensor::Of<float>({}, {3})}}}));
  };
  EXPECT_EQ(run("CPU:1", "Neg"), "-3");
  EXPECT_THAT(run("CPU:0", "Neg"), HasSubstr("cannot reach the variable 'v' on CPU:1"));
  EXPECT_THAT(run("CPU:1", "MatrixSquareRoot"), HasSubstr("XLA does not compile it"));
}

TEST(GraphRun, FreesEachBufferAtItsLastUse) {
  Graph chain({{.name = "n0",
                .op = "Placeholder",
                .attrs = {{"dtype", {"f32"}}, {"shape", ListAttr(Shape{1024})}}}});
  for (int i = 1; i < 10; ++i)
    chain.Add({.name = Cat("n", i),
               .op = "Neg",
               .inputs = {Cat("n", i - 1)},
               .attrs = {{"_cost_ns", {int64_t{100}}}}});
  const GraphResult result = *RunOn("cpu-1", chain, {.shape_only = true});
  EXPECT_EQ(result.run.devices[0].peak_memory, 2 * 4096);
  EXPECT_EQ(ToNanoseconds(result.run.time), 900);
  EXPECT_EQ(result.critical_path.size(), 9);
}

Graph Reductions(const std::vector<std::array<int, 3>>& device_instance_after) {
  Graph graph({Constant("two", Int(2)), Constant("key", Int(0)), Constant("i0", Int(0)),
               Constant("i1", Int(1))});
  for (const auto& [device, instance, after] : device_instance_after) {
    graph.Add({.name = Cat("r", graph.size() - 4),
               .op = "CollectiveReduceV2",
               .inputs = {after < 0 ? "two" : Cat("r", after), "two", "key", Cat("i", instance)},
               .device = device,
               .attrs = {{"merge_op", {"Add"}}}});
  }
  return graph;
}

TEST(GraphRun, ReportsCollectivesThatNeverMeet) {
  EXPECT_EQ(ValuesOf(RunOn("cpu-2", Reductions({{0, 0, -1}, {1, 0, -1}}), {.fetch = {"r0", "r1"}})),
            "4; 4");
  const absl::Status pruned =
      RunOn("cpu-2", Reductions({{0, 0, -1}, {1, 0, -1}}), {.fetch = {"r0"}}).status();
  EXPECT_EQ(ReasonOf(pruned), Reason::kDeadlock);
  EXPECT_THAT(DevicesOf(pruned), ElementsAre(1));
  EXPECT_THAT(
      ValuesOf(RunOn("cpu-2", Reductions({{0, 0, -1}, {0, 1, 0}, {1, 1, -1}, {1, 0, 2}}), {})),
      HasSubstr("a cycle of waiting"));
}

TEST(GraphRun, TheCheckNamesTheFirstNodeThatACorruptLinkSpoils) {
  const Graph graph({Constant("a", Int(4), "CPU:0"),
                     {.name = "b", .op = "Neg", .inputs = {"a"}, .device = "CPU:1"},
                     {.name = "c", .op = "Neg", .inputs = {"b"}, .device = "CPU:1"}});
  EXPECT_EQ(RunOn("cpu-2", graph, {.check = true})->checked, 3);
  EXPECT_EQ(ValuesOf(RunOn("cpu-2", graph, {.fetch = {"c"}}, {Fault::FlipBit(0)})), "5");
  EXPECT_THAT(ValuesOf(RunOn("cpu-2", graph, {.check = true}, {Fault::FlipBit(0)})),
              AllOf(HasSubstr("results_differ"), HasSubstr("'b:0'")));
}

TEST(GraphRun, TheCheckNeedsValuesToCompare) {
  const Graph graph({{.name = "x",
                      .op = "Placeholder",
                      .attrs = {{"dtype", {"f32"}}, {"shape", ListAttr(Shape{2})}}}});
  EXPECT_THAT(Outcome(RunOn("cpu-1", graph, {.shape_only = true, .check = true})),
              HasSubstr("nothing to compare"));
}

TEST(Clusters, AreNotGuessedAroundACall) {
  const Graph graph = GraphOf(kFunctions, ".mlir");
  const Topology machine = Topology::Preset("cpu-2");
  EXPECT_THAT(ClusterGraph(graph, machine, {})->clusters, IsEmpty());
  EXPECT_THAT(Outcome(ClusterGraph(graph, machine, {.cpu_global_jit = true})),
              HasSubstr("'c' (If) calls a function"));
}

TEST(GraphRun, AnonymousVariablesAreNotShared) {
  const Attrs attrs = {{"dtype", {"s32"}},
                       {"shared_name", {"cd2c89b7-88b7-44c8-ad83-06c2a9158347"}}};
  const Graph graph({{.name = "v", .op = "VarHandleOp", .attrs = attrs},
                     {.name = "w", .op = "VarHandleOp", .attrs = attrs},
                     {.name = "read_v", .op = "ReadVariableOp", .inputs = {"v"}},
                     {.name = "read_w", .op = "ReadVariableOp", .inputs = {"w"}}});
  EXPECT_EQ(ValuesOf(RunOn("cpu-1", graph, {{{"v", Int(1)}, {"w", Int(2)}}, {"read_v", "read_w"}})),
            "1; 2");
}

TEST(GraphRun, FindsARaceUnlessAnEdgeOrdersIt) {
  const auto races = [](std::vector<std::string> inputs) {
    const Graph graph({{.name = "v", .op = "VarHandleOp", .attrs = {{"dtype", {"s32"}}}},
                       Constant("x", Int(1)),
                       {.name = "set", .op = "AssignVariableOp", .inputs = {"v", "x"}},
                       {.name = "get", .op = "ReadVariableOp", .inputs = std::move(inputs)}});
    return RunOn("cpu-1", graph, {})->races.size();
  };
  EXPECT_EQ(races({"v"}), 1);
  EXPECT_EQ(races({"v", "^set"}), 0);
}

TEST(GraphRun, PaysACompileOnceForEachSignature) {
  const auto compiles = [](const std::string& device, const CompileOptions& options) {
    Graph graph({Constant("n0", *Tensor::Of<float>({}, {1}), device)});
    for (int i = 1; i < 5; ++i)
      graph.Add({.name = Cat("n", i),
                 .op = i < 4 ? "Neg" : "Exp",
                 .inputs = {Cat("n", i - 1)},
                 .device = device});
    const auto result =
        RunOn(R"({"devices": ["CPU:0", "GPU:0", "XLA_GPU:0"]})", graph, {.compile = options});
    if (!result.ok()) return Outcome(result);
    std::string text = Cat(ToNanoseconds(result->run.time) / 1000, " us");
    for (const GraphCompile& compile : result->compiles) Append(text, ", ", compile.name);
    return text;
  };
  EXPECT_EQ(compiles("GPU:0", {}), "20 us");
  EXPECT_EQ(compiles("GPU:0", {.auto_cluster = true}), "54005 us, cluster_0");
  EXPECT_EQ(compiles("GPU:0", {.auto_cluster = true, .device_api = {"GPU"}}),
            "54007 us, cluster_0");
  EXPECT_EQ(compiles("GPU:0", {.on_demand = true}), "102020 us, Neg, Exp");
  EXPECT_THAT(compiles("XLA_GPU:0", {}), HasSubstr("XLA_* devices are off"));
  EXPECT_THAT(compiles("XLA_GPU:0", {.xla_devices = true}), HasSubstr("cluster_0"));
}

TEST(MlirGraph, RefusesWhatIsOutsideTheSubsetByNameAndLine) {
  for (const auto& [op, problem] : std::vector<std::pair<std::string, std::string>>{
           {"scf.if %0 {}", "'scf.if' is outside"},
           {"\"arith.addi\"() : () -> ()", "'arith.addi' is outside"},
           {"\"tf.Neg\"(%9) : (tensor<f32>) -> tensor<f32>", "uses %9"},
           {"\"tf.opA\"() : () -> tensor<i7>", "the type 'i7'"},
           {"\"tf.opA", "never closed"}}) {
    EXPECT_THAT(ComplaintOf([&] { GraphOf(Cat("func.func @main() {\r\n", op, "\r\n}"), ".mlir"); }),
                AllOf(HasSubstr("graph.mlir:2: "), HasSubstr(problem)));
  }
}

TEST(MlirGraph, TakesTheFunctionThatNoOtherUses) {
  const Graph graph = GraphOf(R"(func.func @helper(%inner: tensor<f32>) { return }
      func.func @entry(%outer: tensor<f32>) { func.call @helper(%outer) : (tensor<f32>) -> () return })",
                              ".mlir");
  EXPECT_EQ(graph.name(0), "outer");
}

TEST(MlirGraph, SurvivesDamage) {
  std::vector<std::string> texts =
      absl::StrSplit(ReadFile(PODSIM_ROOT "/scenarios/recorded/mlir_forms.mlir"), "// -----");
  texts.emplace_back(kFunctions);
  texts.push_back(ReadFile(PODSIM_ROOT "/scenarios/graphs/replicate.mlir"));
  // Damage to a loop may make it endless, which takes long to refuse.
  std::erase_if(texts, [](const std::string& text) {
    return absl::StrContains(text, "tf_executor.Enter") || absl::StrContains(text, "WhileRegion");
  });
  CheckProperty(
      [&] {
        std::string text = texts[Draw(0, static_cast<int>(texts.size()) - 1)];
        const int size = static_cast<int>(text.size());
        text.replace(Draw(0, size - 1), Draw(0, 2), text.substr(Draw(0, size - 1), Draw(0, 2)));
        const std::string complaint = ComplaintOf(
            [&] { RunOn("gpu-2", GraphOf(text, ".mlir"), {.shape_only = true}).IgnoreError(); });
        Require(complaint == "no complaint" || complaint.find("graph.mlir") != std::string::npos,
                complaint);
      },
      300);
}

}  // namespace
}  // namespace podsim
