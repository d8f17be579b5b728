// What the ops of a graph cost, and what a run says where it does not know.

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/lowering/tf_interpreter/list_ops.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/tests/graphs/support.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

double FlopsOfKernel(const char* name, const Tensors& inputs, const Attrs& attrs = {}) {
  const TfOp op{inputs, NodeAttrs(attrs), DType::kF32};
  FindTfKernel(name)->apply(op);
  return op.flops.value_or(-1);
}

Tensor Floats(const Shape& shape) { return Blank(DType::kF32, shape); }
Tensor SizesOf(const Shape& shape) {
  return IntegerTensor(DType::kS32, {std::ssize(shape)}, shape);
}

TEST(GraphKernels, EachIsListedOnceUnderANameOfTensorFlows) {
  std::set<std::string_view> names;
  for (const TfKernel* kernel : AllTfKernels())
    EXPECT_TRUE(names.insert(kernel->name).second) << kernel->name;
  for (const std::string_view name : ListOpNames()) names.insert(name);
  for (const std::string_view name : names) EXPECT_NE(OpTable().Find(name), nullptr) << name;
}

TEST(GraphCosts, AnEinsumCostsItsProductsAndItsSums) {
  const auto flops = [](const char* equation, const Tensors& operands) {
    return FlopsOfKernel("Einsum", operands, {{"equation", {equation}}});
  };
  EXPECT_EQ(flops("bij,bkj->bik", {Floats({2, 3, 5}), Floats({2, 7, 5})}), 2 * 2 * 3 * 7 * 5);
  EXPECT_EQ(flops("...ij,...jk->...ik", {Floats({4, 1, 3, 5}), Floats({6, 5, 7})}),
            2 * 4 * 6 * 3 * 7 * 5);
  EXPECT_EQ(flops("ij,k->i", {Floats({3, 5}), Floats({7})}), 15 + 7 + (2 * 3));
  EXPECT_EQ(flops("ij->ji", {Floats({3, 5})}), 0);
}

TEST(GraphCosts, AConvolutionsGradientsCostAsMuchAsItDoes) {
  struct Family {
    std::vector<const char*> ops;
    Shape image;
    Shape filter;
    Shape result;
    double products;
  };
  const std::vector<Family> families = {
      {{"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"},
       {2, 5, 5, 3},
       {2, 2, 3, 7},
       {2, 4, 4, 7},
       2 * 16 * 7 * 4 * 3},
      {{"Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"},
       {1, 3, 3, 3, 3},
       {2, 2, 2, 3, 7},
       {1, 2, 2, 2, 7},
       8 * 7 * 8 * 3},
      {{"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter"},
       {2, 5, 5, 3},
       {2, 2, 3, 2},
       {2, 4, 4, 6},
       2 * 16 * 6 * 4}};
  for (const auto& [ops, image, filter, result, products] : families) {
    const Attrs attrs = {{"strides", ListAttr(Shape(image.size(), 1))}, {"padding", {"VALID"}}};
    EXPECT_EQ(FlopsOfKernel(ops[0], {Floats(image), Floats(filter)}, attrs), 2 * products);
    EXPECT_EQ(FlopsOfKernel(ops[1], {SizesOf(image), Floats(filter), Floats(result)}, attrs),
              2 * products);
    EXPECT_EQ(FlopsOfKernel(ops[2], {Floats(image), SizesOf(filter), Floats(result)}, attrs),
              2 * products);
  }
}

TEST(GraphCosts, LinearAlgebraCostsItsLeadingTerm) {
  EXPECT_EQ(FlopsOfKernel("Cholesky", {Floats({2, 30, 30})}), 2 * 9000);
  EXPECT_EQ(FlopsOfKernel("MatrixInverse", {Floats({30, 30})}), 2 * 27000);
  EXPECT_EQ(FlopsOfKernel("MatrixSolve", {Floats({30, 30}), Floats({30, 5})}), 18000 + 9000);
  EXPECT_EQ(FlopsOfKernel("FFT2D", {Blank(DType::kC64, {3, 8, 4})}), 3 * 5 * 32 * 5);
}

std::optional<KernelShape> ShapeOfKernel(const char* name, const Tensors& inputs,
                                         const Attrs& attrs = {}) {
  const TfOp op{inputs, NodeAttrs(attrs), inputs.back().dtype(), /*outputs=*/6};
  FindTfKernel(name)->apply(op);
  return op.shape;
}

TEST(GraphCosts, AProductHasItsExtentsAndItsPrecision) {
  const Tensors halves = {Blank(DType::kBf16, {5, 3}), Blank(DType::kBf16, {5, 7})};
  EXPECT_EQ(ShapeOfKernel("MatMul", halves, {{"transpose_a", {true}}}),
            KernelShape::Product(Precision::kBf16, 3, 7, 5));
  EXPECT_EQ(ShapeOfKernel("BatchMatMulV2", {Floats({2, 3, 5}), Floats({5, 7})}),
            KernelShape::Product(Precision::kTf32, 3, 7, 5));
  EXPECT_EQ(ShapeOfKernel("Einsum", {Floats({2, 3, 4, 5}), Floats({2, 5, 7})},
                          {{"equation", {"bijk,bkn->bijn"}}}),
            KernelShape::Product(Precision::kTf32, 12, 7, 5));
}

TEST(GraphCosts, AConvolutionIsAnImplicitProductUnlessItIsDepthwise) {
  const Attrs attrs = {{"strides", ListAttr(Shape(4, 1))}, {"padding", {"VALID"}}};
  const Shape image = {2, 5, 5, 3};
  const Shape filter = {2, 2, 3, 7};
  const Tensor slope = Floats({2, 4, 4, 7});
  EXPECT_EQ(ShapeOfKernel("Conv2D", {Floats(image), Floats(filter)}, attrs),
            KernelShape::Product(Precision::kTf32, 32, 7, 12));
  EXPECT_EQ(ShapeOfKernel("Conv2DBackpropInput", {SizesOf(image), Floats(filter), slope}, attrs),
            KernelShape::Product(Precision::kTf32, 50, 3, 28));
  EXPECT_EQ(ShapeOfKernel("Conv2DBackpropFilter", {Floats(image), SizesOf(filter), slope}, attrs),
            KernelShape::Product(Precision::kTf32, 12, 7, 32));
  EXPECT_EQ(ShapeOfKernel("DepthwiseConv2dNative", {Floats(image), Floats(filter)}, attrs),
            std::nullopt);
}

TEST(GraphCosts, ASoftmaxAndANormGoByRows) {
  EXPECT_EQ(ShapeOfKernel("Softmax", {Floats({2, 3, 5})}),
            KernelShape::Rowwise(Precision::kTf32, 6));
  const Tensor channels = Floats({5});
  EXPECT_EQ(ShapeOfKernel("FusedBatchNormV3",
                          {Floats({2, 3, 4, 5}), channels, channels, channels, channels}),
            KernelShape::Rowwise(Precision::kTf32, 24));
}

// x, and then each op of the one before. A product takes x too.
Duration TimeOfChain(const char* dtype, int64_t size, const std::vector<std::string>& ops,
                     bool clusters = false) {
  const Attrs attrs = {{"dtype", {dtype}}, {"shape", ListAttr(Shape{size, size})}};
  std::vector<NodeDef> nodes = {{.name = "x", .op = "Placeholder", .attrs = attrs}};
  for (const std::string& op : ops) {
    NodeDef node{.name = Cat("n", nodes.size()), .op = op, .inputs = {nodes.back().name}};
    if (op == "MatMul") node.inputs.emplace_back("x");
    nodes.push_back(node);
  }
  const CompileOptions compile{.auto_cluster = clusters, .time = {}, .time_per_op = {}};
  return RunOn("dgx-h100", Graph(nodes), {.compile = compile, .shape_only = true})->run.time;
}

TEST(GraphCosts, ARunTimesItsKernelsByTheDevicesModel) {
  const Topology topology = LoadTopology("dgx-h100");
  const DeviceFigures& figures = topology.device(topology.Match({.type = "GPU"})[0]).figures;
  const KernelCost product{.flops = 2e9,
                           .bytes = 6'000'000,
                           .shape = KernelShape::Product(Precision::kF16, 1000, 1000, 1000)};
  EXPECT_EQ(TimeOfChain("f16", 1000, {"MatMul"}), product.On(figures));
  const KernelCost negation{
      .flops = 1e6, .bytes = 8'000'000, .shape = KernelShape::Elementwise(Precision::kF32)};
  EXPECT_EQ(TimeOfChain("f32", 1000, {"Neg"}), negation.On(figures));
  EXPECT_GT(TimeOfChain("f32", 4096, {"MatMul"}), 1.5 * TimeOfChain("f16", 4096, {"MatMul"}));
}

TEST(GraphCosts, AClusterOnAGpuSavesTheLaunchesOfAllButItsProducts) {
  const std::vector<std::string> products(4, "MatMul");
  EXPECT_EQ(TimeOfChain("f32", 64, products, /*clusters=*/true), TimeOfChain("f32", 64, products));
  const std::vector<std::string> light(4, "Tanh");
  const Duration fused = TimeOfChain("f32", 64, light, /*clusters=*/true);
  EXPECT_GT(fused, TimeOfChain("f32", 64, {"Tanh"}));
  EXPECT_LT(fused, TimeOfChain("f32", 64, {"Tanh", "Tanh"}));
}

// x, then `op`, then a Neg.
Graph AroundOp(const std::string& op, bool states_shape) {
  const AttrValue shape = ListAttr(Shape{64, 64});
  NodeDef middle{.name = "middle", .op = op, .inputs = {"x"}};
  if (states_shape) middle.attrs = {{"_output_shapes", {std::vector{shape}}}};
  return Graph({{.name = "x", .op = "Placeholder", .attrs = {{"dtype", {"f32"}}, {"shape", shape}}},
                middle,
                {.name = "last", .op = "Neg", .inputs = {"middle"}}});
}

TEST(GraphCosts, AHeavyOpOrAnUnknownShapeMakesTheTimeALowerBound) {
  const auto uncosted = [](const std::string& op, bool states_shape) {
    return RunOn("cpu-1", AroundOp(op, states_shape), {.shape_only = true})->uncosted_ops;
  };
  EXPECT_THAT(uncosted("Digamma", false), IsEmpty());
  EXPECT_THAT(uncosted("Diag", true), IsEmpty());
  EXPECT_THAT(uncosted("Cholesky", false), IsEmpty());
  EXPECT_THAT(uncosted("MatrixSquareRoot", true), ElementsAre("middle"));
  EXPECT_THAT(uncosted("Diag", false), ElementsAre("last", "middle"));
}

TEST(GraphCosts, AStatedCostGoesByNameBeforeOpAndMustMatch) {
  const auto run = [](const OpCosts& costs) {
    return RunOn("cpu-1", AroundOp("MatrixSquareRoot", true),
                 {.shape_only = true, .op_costs = costs});
  };
  const auto micros = [](int count) {
    return KernelCost{.time = std::chrono::microseconds(count)};
  };
  const GraphResult by_op = *run({{"MatrixSquareRoot", micros(70)}, {"Neg", micros(1)}});
  EXPECT_EQ(ToNanoseconds(by_op.run.time), 71000);
  EXPECT_THAT(by_op.uncosted_ops, IsEmpty());
  EXPECT_EQ(ToNanoseconds(
                run({{"MatrixSquareRoot", micros(70)}, {"middle", micros(5)}, {"Neg", micros(1)}})
                    ->run.time),
            6000);
  EXPECT_THAT(Outcome(run({{"midle", micros(5)}})), HasSubstr("Did you mean 'middle'"));
}

TEST(GraphCosts, TheAnswerSaysThatItsTimeIsALowerBound) {
  EXPECT_EQ(FailuresOf(R"({"graph": [
      {"name": "x", "op": "Placeholder", "attrs": {"dtype": "f32", "shape": [64, 64]}},
      {"name": "root", "op": "MatrixSquareRoot", "inputs": ["x"]}], "steps": [
      {"do": "run", "shape_only": true, "expect": {"time_is_lower_bound": true, "uncosted_ops": ["root"]}},
      {"do": "run", "shape_only": true, "op_costs": {"root": {"time": "2ms"}}, "expect": {"time_ns": {"$le": "2ms"}}}]})"),
            "");
}

TEST(GraphCosts, ALookupReadsOnlyItsRows) {
  const auto time_for = [](int64_t rows) {
    const Graph graph({{.name = "table",
                        .op = "Placeholder",
                        .attrs = {{"dtype", {"f32"}}, {"shape", ListAttr(Shape{rows, 1024})}}},
                       Constant("ids", SizesOf({1, 2})),
                       {.name = "found", .op = "Gather", .inputs = {"table", "ids"}}});
    return RunOn("gpu-1", graph, {.shape_only = true})->run.time;
  };
  EXPECT_EQ(time_for(1 << 24), time_for(4));
}

}  // namespace
}  // namespace podsim
