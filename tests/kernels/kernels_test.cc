// Expected values are worked out from XLA's operation semantics.

#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/einsum.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/gather_scatter.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/kernels/primitives/packing.h"
#include "podsim/sim/kernels/primitives/reduce_into.h"
#include "podsim/sim/kernels/primitives/tiling.h"

namespace podsim {
namespace {

Tensor Floats(const Shape& shape, const std::vector<float>& values) {
  return *Tensor::Of<float>(shape, values);
}
Tensor Ints(const Shape& shape, const std::vector<int32_t>& values) {
  return *Tensor::Of<int32_t>(shape, values);
}
// 0, 1, 2 and so on, in row-major order.
Tensor Counting(const Shape& shape) {
  std::vector<int32_t> values(Product(shape));
  std::iota(values.begin(), values.end(), 0);
  return Ints(shape, values);
}
// Such as "[2] 0 1".
std::string Shown(const Tensor& tensor) {
  return Cat("[", Join(tensor.shape(), ","), "] ", Join(tensor.ToDoubles(), " "));
}
Combiner Summing() { return {FindElementwise("add")}; }

TEST(Kernels, BadOperandsBecomeAStatus) {
  const absl::Status status =
      CallKernel([] { return Concatenate({Counting({2, 2}), Counting({2, 3})}, 0); }).status();
  EXPECT_EQ(ReasonOf(status), Reason::kInvalidTensor);
  EXPECT_THAT(std::string(status.message()), ::testing::HasSubstr("needs the shape"));
  EXPECT_FALSE(CallKernel([] { return Transpose(Counting({2, 2}), {0, 0}); }).ok());
  EXPECT_FALSE(CallKernel([] { return Slice(Counting({2}), {{1, 3}}); }).ok());
  EXPECT_FALSE(CallKernel([] { return Reshape(Counting({2}), {3}); }).ok());
  const auto huge = CallKernel([] { return Broadcast(Counting({}), {1 << 20, 1 << 20}, {}); });
  EXPECT_EQ(ReasonOf(huge.status()), Reason::kLimitExceeded);
}

TEST(Kernels, ShapeOnlyOperandsGiveTheShape) {
  const Tensor product = Dot(Blank(DType::kBf16, {1 << 20, 3}), Blank(DType::kBf16, {3, 1 << 20}),
                             {{}, {}, {1}, {0}}, DType::kF32);
  EXPECT_FALSE(product.has_values());
  EXPECT_EQ(product.shape(), (Shape{1 << 20, 1 << 20}));
}

TEST(Kernels, IntegerOpsAreDefinedEverywhere) {
  const auto apply = [](const char* name, int32_t a, int32_t b) {
    return IntegersOf(Elementwise(name, {Ints({}, {a}), Ints({}, {b})}))[0];
  };
  EXPECT_EQ(apply("add", INT32_MAX, 1), INT32_MIN);
  EXPECT_EQ(apply("divide", -7, 2), -3);
  EXPECT_EQ(apply("divide", 7, 0), -1);
  EXPECT_EQ(apply("divide", INT32_MIN, -1), INT32_MIN);
  EXPECT_EQ(apply("remainder", -7, 2), -1);
  EXPECT_EQ(apply("remainder", 7, 0), 7);
  EXPECT_EQ(apply("power", 3, 5), 243);
  EXPECT_EQ(apply("power", 2, -1), 0);
  EXPECT_EQ(apply("power", -1, -3), -1);
  EXPECT_EQ(apply("shift-left", 1, 32), 0);
  EXPECT_EQ(apply("shift-right-logical", -1, 28), 15);
  EXPECT_EQ(apply("shift-right-arithmetic", -8, 40), -1);
  EXPECT_EQ(Shown(Elementwise("count-leading-zeros", {Ints({3}, {0, 1, -1})})), "[3] 32 31 0");
}

TEST(Kernels, NansAndZerosCompareAsInXla) {
  const Tensor a = Floats({3}, {NAN, -0.0F, 1});
  const Tensor b = Floats({3}, {NAN, 0.0F, 2});
  EXPECT_EQ(Shown(Compare(a, b, Comparison::kEq)), "[3] 0 1 0");
  EXPECT_EQ(Shown(Compare(a, b, Comparison::kNe)), "[3] 1 0 1");
  EXPECT_EQ(Shown(Compare(a, b, Comparison::kGe)), "[3] 0 1 0");
  EXPECT_EQ(Shown(Compare(a, b, Comparison::kLt, /*total_order=*/true)), "[3] 0 1 1");
  EXPECT_TRUE(
      std::isnan(Elementwise("maximum", {Floats({}, {1}), Floats({}, {NAN})}).ToDoubles()[0]));
  EXPECT_TRUE(std::signbit(Elementwise("minimum", {b, a}).ToDoubles()[1]));
}

TEST(Kernels, ConversionsSaturateAndRoundOnce) {
  EXPECT_EQ(Shown(Convert(Floats({4}, {-1.9F, 300, -300, NAN}), DType::kS8)), "[4] -1 127 -128 0");
  EXPECT_EQ(Shown(Convert(Ints({2}, {257, 259}), DType::kBf16)), "[2] 256 260");
  // Just above a tie of f32, by less than a double can hold.
  const Tensor above_tie = *Tensor::Of<int64_t>({}, {(int64_t{1} << 60) + (int64_t{1} << 36) + 1});
  EXPECT_EQ(Convert(above_tie, DType::kF32).ToDoubles()[0], 0x1p60 + 0x1p37);
  const Tensor as_half = ReducePrecision(Floats({4}, {2049, 2051, 70000, 1e-6F}), 5, 10);
  EXPECT_THAT(as_half.ToDoubles(), ::testing::ElementsAre(2048, 2052, HUGE_VAL, 0));
}

TEST(Kernels, MoveElements) {
  const Tensor x = Counting({2, 3});
  EXPECT_EQ(Shown(Transpose(x, {1, 0})), "[3,2] 0 3 1 4 2 5");
  EXPECT_EQ(Shown(Reverse(x, {1})), "[2,3] 2 1 0 5 4 3");
  EXPECT_EQ(Shown(Broadcast(Counting({2}), {2, 2}, {0})), "[2,2] 0 0 1 1");
  EXPECT_EQ(Shown(Slice(x, {{1, 2}, {0, 3, 2}})), "[1,2] 3 5");
  EXPECT_EQ(Shown(Concatenate({x, Counting({2, 0}), Counting({2, 1})}, 1)),
            "[2,4] 0 1 2 0 3 4 5 1");
  EXPECT_EQ(Shown(Pad(Counting({3}), Ints({}, {9}), {{1, 0, 1}})), "[6] 9 0 9 1 9 2");
  EXPECT_EQ(Shown(Pad(Counting({3}), Ints({}, {9}), {{-1, -1, 1}})), "[3] 9 1 9");
}

TEST(Kernels, DynamicStartsAreClamped) {
  EXPECT_EQ(Shown(DynamicSlice(Counting({5}), {Ints({}, {4})}, {2})), "[2] 3 4");
  EXPECT_EQ(Shown(DynamicUpdateSlice(Counting({3}), Ints({2}, {8, 9}), {Ints({}, {-5})})),
            "[3] 8 9 2");
}

TEST(Kernels, AGatherClampsAndAScatterDrops) {
  const IndexDimensions rows{
      .within_slice = {1}, .collapsed = {0}, .indexed = {0}, .index_vector = 1};
  EXPECT_EQ(Shown(Gather(Counting({3, 2}), Ints({3}, {1, 7, -1}), rows, {1, 2})),
            "[3,2] 2 3 4 5 0 1");
  const Tensor updates = Ints({3, 2}, {10, 20, 30, 40, 50, 60});
  EXPECT_EQ(Shown(Scatter({Counting({3, 2})}, Ints({3}, {1, 7, 1}), {updates}, rows, Summing())[0]),
            "[3,2] 0 1 62 83 4 5");
  const IndexDimensions batched{.collapsed = {1},
                                .indexed = {1},
                                .operand_batch = {0},
                                .indices_batch = {0},
                                .index_vector = 1};
  EXPECT_EQ(Shown(Gather(Counting({2, 3}), Ints({2}, {2, 0}), batched, {1, 1})), "[2] 2 3");
}

TEST(Kernels, Contract) {
  const Tensor x = Counting({2, 3});
  EXPECT_EQ(Shown(Dot(x, x, {{}, {}, {1}, {1}}, DType::kS32)), "[2,2] 5 14 14 50");
  EXPECT_EQ(Shown(Dot(x, x, {{0}, {0}, {1}, {1}}, DType::kS32)), "[2] 5 50");
  EXPECT_EQ(Shown(Dot(Counting({2, 0}), Counting({0}), {{}, {}, {1}, {0}}, DType::kS32)),
            "[2] 0 0");
  EXPECT_EQ(Shown(Einsum("ii->", {Counting({3, 3})}).tensor), "[] 12");
  EXPECT_EQ(Shown(Einsum("i->ii", {Ints({2}, {5, 6})}).tensor), "[2,2] 5 0 0 6");
  EXPECT_EQ(Einsum("ij,kj->ik", {x, x}).flops, 2 * 2 * 2 * 3);
}

TEST(Kernels, Convolve) {
  const Tensor image = Floats({1, 3, 1}, {1, 2, 3});
  const Tensor taps = Floats({2, 1, 1}, {10, 1});
  const auto spec = [](WindowDimension window) {
    return ConvolutionSpec{{0, 1, 2}, {0, 1, 2}, {0, 1, 2}, {window}};
  };
  const auto convolve = [&](WindowDimension window) {
    return Shown(Convolution(image, taps, spec(window), DType::kF32));
  };
  EXPECT_EQ(convolve({.size = 2}), "[1,2,1] 12 23");
  EXPECT_EQ(convolve({.size = 2, .reversal = 1}), "[1,2,1] 21 32");
  EXPECT_EQ(convolve({.size = 2, .stride = 2, .low = 1}), "[1,2,1] 1 23");
  EXPECT_EQ(convolve({.size = 2, .window_dilation = 2}), "[1,1,1] 13");
  EXPECT_EQ(convolve({.size = 2, .input_dilation = 2}), "[1,4,1] 10 2 20 3");
  EXPECT_EQ(ConvolutionFlops(image.shape(), taps.shape(), spec({.size = 2, .input_dilation = 2})),
            2 * 4);
}

TEST(Kernels, FoldAndSort) {
  const Tensor zero = Ints({}, {0});
  EXPECT_EQ(Shown(Reduce({Counting({2, 3})}, {zero}, {0}, Summing())[0]), "[3] 3 5 7");
  EXPECT_EQ(Shown(Reduce({Counting({2, 0})}, {Ints({}, {7})}, {1}, Summing())[0]), "[2] 7 7");
  EXPECT_EQ(Shown(ReduceWindow({Counting({5})}, {zero},
                               {{.size = 3, .stride = 2, .low = 1, .high = 1}}, Summing())[0]),
            "[3] 1 6 7");

  const Tensor keys = Ints({5}, {2, 1, 2, 0, 1});
  const Combiner by_key{
      .apply = [](const Tensors& in) { return Tensors{Compare(in[0], in[1], Comparison::kLt)}; }};
  EXPECT_EQ(Shown(Sort({keys, Counting({5})}, 0, by_key)[1]), "[5] 3 1 4 0 2");
  EXPECT_EQ(Shown(TopK(keys, 3, /*largest=*/true)[1]), "[3] 0 2 1");
}

TEST(Kernels, ReductionsOfCollectivesWrapAndAverageTowardsZero) {
  const std::vector<int8_t> from = {1, -4};
  std::vector<int8_t> into = {127, -3};
  auto* bytes = reinterpret_cast<std::byte*>(into.data());
  ReduceInto(Reduction::kSum, DType::kS8, reinterpret_cast<const std::byte*>(from.data()), bytes,
             2);
  EXPECT_THAT(into, ::testing::ElementsAre(-128, -7));
  ScaleForAverage(DType::kS8, 2, absl::MakeSpan(bytes, 2));
  EXPECT_THAT(into, ::testing::ElementsAre(-64, -3));
}

TEST(Kernels, TilesPadAndPack) {
  EXPECT_EQ(TiledBytes({1000, 3}, 4), 1000 * 128 * 4);
  EXPECT_EQ(LeastTiledBytes({1000, 3}, 4), 4 * 1024 * 4);
  EXPECT_EQ(LeastTiledBytes({3}, 2), 256 * 2);
  EXPECT_EQ(LeastTiledBytesOfBits({2, 128}, 4), 8 * 128 / 2);
  EXPECT_EQ(LeastTiledBytesOfBits({2, 128}, 2), 16 * 128 / 4);
}

TEST(Kernels, TakeTheLongerOfArithmeticAndTraffic) {
  const DeviceFigures figures{
      .flops = 1e12, .memory_bandwidth = 1e9, .launch_overhead = Duration(7)};
  EXPECT_EQ((KernelCost{.flops = 5000, .bytes = 1}.On(figures)), Duration(5007));
  EXPECT_EQ((KernelCost{.flops = 5000, .bytes = 6, .skips_launch = true}.On(figures)),
            Duration(6000));
}

TEST(KernelProperties, MovesAreUndoneByTheirInverses) {
  for (int64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Shape shape = {2 * (1 + (seed % 3)), 1 + (seed % 4), 1 + (seed % 5)};
    const Tensor x = *Tensor::Random(DType::kF32, shape, seed);
    const Shape order = {seed % 3, (seed + 1) % 3, (seed + 2) % 3};
    EXPECT_EQ(Transpose(Transpose(x, order), InverseOrder(order)), x);
    EXPECT_EQ(Concatenate(SplitEvenly(x, 0, 2), 0), x);

    const int64_t low = seed % 2;
    const int64_t interior = seed % 3;
    const Tensor padded = Pad(x, Floats({}, {0}), {{}, {}, {low, 0, interior}});
    EXPECT_EQ(Slice(padded, {{0, shape[0]}, {0, shape[1]}, {low, padded.shape()[2], interior + 1}}),
              x);

    const Packing halves{.operand_blocks = 2, .result_blocks = 2};
    const Tensor half = Blank(DType::kF32, {shape[0] / 2, shape[1], shape[2]});
    EXPECT_EQ(UnpackBlocks(PackBlocks({x, x}, halves), {half, half}, halves), (Tensors{x, x}));
  }
}

TEST(KernelProperties, TheCountOfLandingsIsThatOfAWalk) {
  // The moduli have no common factor, so this takes every combination.
  for (int64_t i = 0; i < 2 * 3 * 5 * 7 * 11; ++i) {
    SCOPED_TRACE(i);
    const WindowDimension window{.size = 1 + (i % 5),
                                 .stride = 1 + (i % 3),
                                 .low = (i % 7) - 2,
                                 .high = 1,
                                 .input_dilation = 1 + (i % 11 % 4),
                                 .window_dilation = 1 + (i % 2)};
    double landings = 0;
    ForEachLanding({6}, {window}, [&](int64_t, int64_t, int64_t) { ++landings; });
    ASSERT_EQ(window.CountLandings(6, WindowedShape({6}, {window})[0]), landings);
  }
}

}  // namespace
}  // namespace podsim
