#include <cstdint>
#include <string>
#include <vector>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/fault.h"
#include "podsim/sim/kernels/primitives/window.h"
#include "podsim/sim/lowering/run_hlo.h"
#include "podsim/tests/hlo/run.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

std::string Values(const std::string& text) { return HloTest().Values(text); }

TEST(HloValues, IntegersFollowXlaWhereCppIsUndefined) {
  const std::string in =
      "a = s8[4] constant({-128, 7, -7, 5}) b = s8[4] constant({-1, 0, 2, 8}) c = s8[4] ";
  EXPECT_EQ(Values(in + "divide(a, b)"), "-128 -1 -3 0");
  EXPECT_EQ(Values(in + "remainder(a, b)"), "0 7 -1 5");
  EXPECT_EQ(Values(in + "multiply(a, b)"), "-128 0 -14 40");
  EXPECT_EQ(Values(in + "shift-left(a, b)"), "0 7 -28 0");
  EXPECT_EQ(Values(in + "shift-right-logical(a, b)"), "0 7 62 0");
  EXPECT_EQ(Values(in + "shift-right-arithmetic(a, b)"), "-1 7 -2 0");
  EXPECT_EQ(Values("a = f32[4] constant({nan, -inf, 300, -1.9}) b = s8[4] convert(a)"),
            "0 -128 127 -1");
}

TEST(HloValues, WorksOnTheBitsOfTheOwnWidth) {
  const std::string in =
      "a = s8[4] constant({-128, 7, -1, 3}) b = s8[4] constant({1, 2, -3, -1}) c = s8[4] ";
  EXPECT_EQ(Values(in + "popcnt(a)"), "1 3 8 2");
  EXPECT_EQ(Values(in + "count-leading-zeros(a)"), "0 5 0 6");
  EXPECT_EQ(Values(in + "not(a)"), "127 -8 0 -4");
  EXPECT_EQ(Values(in + "xor(a, b)"), "-127 5 2 -4");
  EXPECT_EQ(Values(in + "abs(a)"), "-128 7 1 3");
  EXPECT_EQ(Values(in + "power(a, b)"), "-128 49 -1 0");
}

TEST(HloValues, BreaksTies) {
  const std::string in = "a = f32[5] constant({0.5, 1.5, -2.5, 3, 300}) b = f32[5] ";
  EXPECT_EQ(Values(in + "round-nearest-afz(a)"), "1 2 -3 3 300");
  EXPECT_EQ(Values(in + "round-nearest-even(a)"), "0 2 -2 3 300");
  EXPECT_EQ(Values(in + "reduce-precision(a), exponent_bits=2, mantissa_bits=1"), "0 1.5 -2 3 inf");
  EXPECT_EQ(Values(in + "reduce-precision(a), exponent_bits=8, mantissa_bits=0"), "0.5 2 -2 2 256");
}

TEST(HloValues, AWideIntegerIsRoundedOnce) {
  // Through a double, 2^60 + 2^36 + 1 would become a tie, and round down.

  EXPECT_EQ(Values("a = s64[] constant(1152921573326323713) b = f32[] convert(a) c = s64[] "
                   "convert(b) d = pred[] compare(c, a), direction=GT"),
            "1");
}

TEST(HloValues, ABitcastHonoursBothLayouts) {
  const std::string in = "a = f32[2,3]{0,1} constant({ {1, 2, 3}, {4, 5, 6} }) b = ";
  EXPECT_EQ(Values(in + "f32[6]{0} bitcast(a)"), "1 4 2 5 3 6");
  EXPECT_EQ(Values(in + "f32[2,3]{1,0} bitcast(a)"), "1 4 2 5 3 6");
  EXPECT_EQ(Values(in + "f32[3,2]{0,1} bitcast(a)"), "1 5 4 3 2 6");
  EXPECT_EQ(Values(in + "f32[6]{0} reshape(a)"), "1 2 3 4 5 6");
}

TEST(HloValues, MovesData) {
  const std::string in =
      "a = f32[4] constant({1, 2, 3, 4}) z = f32[] constant(0) i = s32[] constant(9) j = s32[2,1] "
      "constant({{3}, {-1}}) ";
  EXPECT_EQ(Values(in + "b = f32[7] pad(a, z), padding=-1_1_1"), "0 2 0 3 0 4 0");
  EXPECT_EQ(Values(in + "b = f32[2] slice(a), slice={[1:4:2]}"), "2 4");
  EXPECT_EQ(Values(in + "b = f32[2] dynamic-slice(a, i), dynamic_slice_sizes={2}"), "3 4");
  EXPECT_EQ(Values(in + "b = f32[2,2] gather(a, j), offset_dims={1}, start_index_map={0}, "
                        "index_vector_dim=1, slice_sizes={2}"),
            "3 4 1 2");
  EXPECT_EQ(
      Values(Cat(
          "HloModule m ", kAddF32, "ENTRY e {", in,
          "u = f32[2] constant({10, 20}) b = f32[4] scatter(a, j, u), inserted_window_dims={0}, "
          "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add }")),
      "1 2 3 14");
}

TEST(HloValues, AConvolutionCountsOnlyTapsThatLand) {
  const std::string text =
      "x = f32[1,3,1] constant({{{1}, {2}, {3}}}) w = f32[2,1,1] constant({{{10}}, {{1}}}) "
      "y = f32[1,5,1] convolution(x, w), window={size=2 pad=1_0 lhs_dilate=2 rhs_reversal=1}, "
      "dim_labels=b0f_0io->b0f";
  EXPECT_EQ(Values(text), "10 1 20 2 30");
  EXPECT_EQ(HloTest().Run(text)->flops, 2 * 5);
  CheckProperty(
      [] {
        const WindowDimension window{Draw(1, 4),  Draw(1, 4), Draw(-2, 4),
                                     Draw(-2, 4), Draw(1, 4), Draw(1, 3)};
        const int size = Draw(0, 6);
        double landings = 0;
        ForEachLanding({size}, {window}, [&](int64_t, int64_t, int64_t) { ++landings; });
        Require(window.CountLandings(size, WindowedShape({size}, {window})[0]) == landings);
      },
      500);
}

TEST(HloValues, SortsStablyAndFindsTheTop) {
  EXPECT_EQ(Values(R"(HloModule m
    less { a = f32[] parameter(0) b = f32[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3)
           ROOT e = pred[] compare(a, b), direction=LT, type=TOTALORDER }
    ENTRY e { x = f32[4] constant({2, nan, -1, 2}) i = s32[4] iota(), iota_dimension=0
              s = (f32[4], s32[4]) sort(x, i), dimensions={0}, to_apply=less
              t = (f32[2], s32[2]) custom-call(x), custom_call_target="TopK"
              ROOT r = ((f32[4], s32[4]), (f32[2], s32[2])) tuple(s, t) })"),
            "-1 2 2 nan, 2 0 3 1, nan 2, 1 0");
}

TEST(HloValues, AnOpWithoutAKernelGivesNoValues) {
  const std::string text =
      R"(a = f32[1,1] constant({{4}}) b = f32[1,1] cholesky(a) c = f32[1,1] add(a, b) d = f32[12] constant({...})
      f = f8e4m3fn[1,1] convert(a) g = c64[] constant((1, 2)) h = f4e2m1fn[2] constant({1, 2})
      ROOT r = (f32[1,1], f32[1,1], f32[12], f8e4m3fn[1,1], c64[], f4e2m1fn[2]) tuple(a, c, d, f, g, h))";
  EXPECT_EQ(Values(text), "4, ?, ?, 4, 1 2, ?");
  std::vector<std::string> listed;
  const HloResult result = *HloTest().Run(text);
  for (const HloShapeOnlyOp& op : result.shape_only_ops) listed.push_back(op.op);
  EXPECT_THAT(listed, ElementsAre("cholesky", "constant", "constant of f4e2m1fn"));
}

// Each of 2 replicas of 2 partitions starts with 10 * replica + partition.
std::string OnFourDevices(const std::string& ops, const HloTest& test = {"cpu-4"}) {
  return test.Values(Cat("HloModule m, replica_count=2, num_partitions=2 ", kAddF32, R"(ENTRY e {
      r = u32[] replica-id() p = u32[] partition-id() ten = u32[] constant(10) tens = u32[] multiply(r, ten)
      id = u32[] add(tens, p) f = f32[] convert(id) x = f32[1] reshape(f) )",
                         ops, "}"),
                     4);
}

TEST(HloValues, GroupsHaveFourModes) {
  EXPECT_EQ(OnFourDevices("y = f32[2] all-gather(x), dimensions={0}, replica_groups={{1,0}}"),
            "10 0; 11 1; 10 0; 11 1");
  EXPECT_EQ(
      OnFourDevices("y = f32[1] collective-permute(x), channel_id=1, source_target_pairs={{1,0}}"),
      "1; 0; 11; 0");
  EXPECT_EQ(OnFourDevices(
                "y = f32[1] all-reduce(x), channel_id=1, replica_groups={{0},{1}}, to_apply=add"),
            "1; 1; 21; 21");
  EXPECT_EQ(OnFourDevices("y = f32[2] all-gather(x), channel_id=1, dimensions={0}, "
                          "replica_groups={{0,3},{2,1}}, use_global_device_ids=true"),
            "0 11; 10 1; 10 1; 0 11");
}

TEST(HloValues, CollectivesTakeSeveralOperands) {
  const std::string pair =
      "n = f32[1] negate(x) v = f32[2] concatenate(x, n), dimensions={0} i = u32[1] reshape(id) ";
  EXPECT_EQ(OnFourDevices(pair + "y = (f32[4], u32[2]) all-gather(v, i), dimensions={0}"),
            "0 -0 10 -10, 0 10; 1 -1 11 -11, 1 11; 0 -0 10 -10, 0 10; 1 -1 11 -11, 1 11");
  EXPECT_EQ(OnFourDevices(
                pair + "y = (f32[1], f32[1]) reduce-scatter(v, v), dimensions={0}, to_apply=add"),
            "10, 10; 12, 12; -10, -10; -12, -12");
  EXPECT_EQ(OnFourDevices(pair + "y = (f32[1], f32[1]) all-to-all(x, n)"),
            "0, 10; 1, 11; -0, -10; -1, -11");
  EXPECT_EQ(OnFourDevices(pair + "y = f32[2] all-to-all(v), dimensions={0}"),
            "0 10; 1 11; -0 -10; -1 -11");
}

TEST(HloValues, MessagesCarryValuesOnAnyDeviceOrder) {
  const std::string ops = R"(t = token[] after-all()
      in = (f32[1], u32[], token[]) recv(t), channel_id=1, frontend_attributes={_xla_send_recv_source_target_pairs={{1,0}}}
      out = (f32[1], u32[], token[]) send(x, t), channel_id=1, frontend_attributes={_xla_send_recv_source_target_pairs="{{1,0}}"}
      got = (f32[1], token[]) recv-done(in), channel_id=1 sent = token[] send-done(out), channel_id=1
      ROOT y = f32[1] get-tuple-element(got), index=0)";
  EXPECT_EQ(OnFourDevices(ops), "1; 0; 11; 0");
  EXPECT_EQ(OnFourDevices(ops, {"cpu-8", {.device_order = {7, 2, 0, 5}}}), "1; 0; 11; 0");
  EXPECT_EQ(OnFourDevices(ops, {"cpu-4", {}, {Fault::FlipBit(1, 1, 31)}}), "-1; 0; 11; 0");
}

}  // namespace
}  // namespace podsim
