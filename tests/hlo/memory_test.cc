#include "podsim/sim/lowering/hlo/heap_packing.h"
#include "podsim/tests/hlo/run.h"

namespace podsim {
namespace {

TEST(HloMemory, ATemporaryLivesInAnOutputThatIsNotWrittenYet) {
  const HloMemory memory = HloTest()
                               .Run(R"(
      x = f32[256,256] parameter(0)
      t = f32[256,256] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      r = f32[16,256] slice(t), slice={[0:16], [0:256]}
      ROOT y = f32[256,256] dot(r, r), lhs_contracting_dims={0}, rhs_contracting_dims={0})")
                               ->memory;
  EXPECT_EQ(memory.temporary_bytes, 16 * 256 * 4);
  EXPECT_EQ(memory.peak_bytes, (2 * 256 * 256 * 4) + (16 * 256 * 4));
}

TEST(HloMemory, ATemporaryLivesInADonatedArgumentOnlyOnceThatIsDead) {
  const auto temporaries = [](const char* last_operand) {
    return HloTest()
        .Run(Cat(R"(HloModule m, is_scheduled=true, input_output_alias={{}: (0, {})}
        ENTRY e {
          x = f32[256,256] parameter(0)
          r = f32[16,256] slice(x), slice={[0:16], [0:256]}
          t = f32[256,256] dot(r, r), lhs_contracting_dims={0}, rhs_contracting_dims={0}
          ROOT y = f32[256,256] add(t, )",
                 last_operand, ")}"))
        ->memory.temporary_bytes;
  };
  EXPECT_EQ(temporaries("t"), 16 * 256 * 4);
  EXPECT_EQ(temporaries("x"), (256 * 256 * 4) + (16 * 256 * 4));
}

TEST(HloMemory, AHeapHasGapsThatNoBlockFits) {
  // The fullest moment has 5 bytes, but each order of placing leaves a gap.
  const std::vector<HeapBlock> blocks = {{3, {{0, 0}}}, {2, {{0, 1}}}, {1, {{1, 3}}}, {1, {{1, 2}}},
                                         {2, {{3, 4}}}, {3, {{4, 4}}}, {3, {{2, 2}}}};
  EXPECT_EQ(FullestMoment(blocks).bytes, 5);
  EXPECT_GT(PackedHeapBytes(blocks), 5);
  EXPECT_EQ(PackedHeapBytes({{4, {{0, 1}, {6, 7}}}, {4, {{2, 5}}}}), 4);
}

TEST(HloMemory, AGpuOffersOnlyThePoolOfJax) {
  constexpr char kSeventyGibibytes[] = "ROOT x = u8[36700160,1024] parameter(0)";
  EXPECT_THAT(Outcome(HloTest{"dgx-h100"}.Run(kSeventyGibibytes)),
              AllOf(HasSubstr("out_of_memory"), HasSubstr("JAX's pool")));
  EXPECT_EQ(Outcome(HloTest{"dgx-h100", {.memory_fraction = 0.9}}.Run(kSeventyGibibytes)), "ok");
  EXPECT_EQ(Outcome(HloTest{"tpu-v5p-8"}.Run("ROOT x = u8[47185920,1024] parameter(0)")), "ok");
}

TEST(HloMemory, WhatAModuleKeepsOnTheChipMustFitThere) {
  constexpr char kModule[] = R"(
      x = f32[24576,1024]{1,0:T(8,128)} parameter(0)
      near = f32[24576,1024]{1,0:T(8,128)S(1)} copy(x)
      ROOT y = f32[24576,1024]{1,0:T(8,128)} negate(near))";
  EXPECT_EQ(HloTest{"tpu-v6e-1"}.Run(kModule)->memory.on_chip_bytes, 96 << 20);
  EXPECT_THAT(Outcome(HloTest{"tpu-v5p-8"}.Run(kModule)),
              AllOf(HasSubstr("out_of_memory"), HasSubstr("96 MiB in VMEM")));
}

TEST(HloMemory, WithoutVmemItsArraysTakeDeviceMemory) {
  constexpr char kModule[] = R"(
      near = f32[1024,1024]{1,0:T(8,128)S(1)} iota(), iota_dimension=0
      ROOT y = f32[1,1]{1,0:T(8,128)} slice(near), slice={[0:1],[0:1]})";
  const HloMemory memory = HloTest{"dgx-h100"}.Run(kModule)->memory;
  EXPECT_EQ(memory.temporary_bytes, 4 << 20);
  EXPECT_EQ(memory.on_chip_bytes, 0);
  EXPECT_EQ(HloTest{"tpu-v5e-1"}.Run(kModule)->memory.temporary_bytes, 0);
}

TEST(HloMemory, ATpuChoosesTheOrderOfDimensionsThatPadsLeast) {
  const auto bytes = [](const char* type) {
    return HloTest{"tpu-v5e-1"}.Run(Cat("ROOT x = ", type, " parameter(0)"))->memory.argument_bytes;
  };
  EXPECT_EQ(bytes("f32[32,14336,16]"), 32 * 14336 * 16 * 4);
  EXPECT_EQ(bytes("f32[1024,3]"), 1024 * 4 * 4);
  EXPECT_EQ(bytes("f32[100,100]"), 104 * 128 * 4);
  EXPECT_EQ(bytes("s4[64,256]{1,0:E(4)}"), 64 * 256 / 2);
  EXPECT_EQ(bytes("u4[64,256]"), 64 * 256 / 2);
  EXPECT_EQ(bytes("s2[64,256]{1,0:E(2)}"), 64 * 256 / 4);
  EXPECT_EQ(bytes("f32[1024,16]{1,0:T(8,128)}"), 1024 * 128 * 4);
}

}  // namespace
}  // namespace podsim
