// A partitioned module against its form for one device.
#include "absl/strings/str_replace.h"

#include "podsim/tests/support.h"

namespace podsim {
namespace {

// Two devices hold rows of x. Each subtracts the columns' sums, which take an all-reduce.
constexpr const char* kCenteredRows = R"json({"topology": "cpu-2", "steps": [{"do": "run",
    "hlo": ["HloModule m, num_partitions=2",
      "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }",
      "ENTRY e {",
      "  x = f32[2,2] parameter(0), sharding={devices=[2,1]<=[2]}",
      "  zero = f32[] constant(0)",
      "  own = f32[2] reduce(x, zero), dimensions={0}, to_apply=add",
      "  all = f32[2] all-reduce(own), channel_id=1, replica_groups={{0,1}}, use_global_device_ids=true, to_apply=add",
      "  sums = f32[2,2] broadcast(all), dimensions={1}",
      "  y = f32[2,2] subtract(x, sums)",
      "  ROOT t = (f32[2], f32[2,2]) tuple(all, y)",
      "}"],
    "unsharded": ["HloModule m",
      "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }",
      "ENTRY e {",
      "  x = f32[4,2] parameter(0)",
      "  zero = f32[] constant(0)",
      "  total = f32[2] reduce(x, zero), dimensions={0}, to_apply=add",
      "  sums = f32[4,2] broadcast(total), dimensions={1}",
      "  y = f32[4,2] subtract(x, sums)",
      "  ROOT t = (f32[2], f32[4,2]) tuple(total, y)",
      "}"]KEYS}]})json";
constexpr const char* kCountingInput =
    R"(, "global_inputs": [{"dtype": "f32", "shape": [4, 2], "fill": "iota"}])";

std::string CenteredRows(const std::string& keys, const char* before = "", const char* after = "") {
  return absl::StrReplaceAll(kCenteredRows, {{"KEYS", keys}, {before, after}});
}

std::string OutputRowsOn(const char* devices) {
  return absl::StrReplaceAll(R"(, "output_shardings": ["{replicated}", "{devices=[2,1]IDS}"])",
                             {{"IDS", devices}});
}

TEST(Unsharded, ARightModuleAgreesOnGivenAndOnRandomInputs) {
  EXPECT_THAT(AnswerOf(CenteredRows(kCountingInput)),
              AllOf(HasSubstr(R"("agrees_with_unsharded":true)"), HasSubstr("[-12,-15,-10,-13]"),
                    HasSubstr("[-8,-11,-6,-9]")));
  EXPECT_THAT(AnswerOf(CenteredRows("")), HasSubstr(R"("agrees_with_unsharded":true)"));
}

TEST(Unsharded, NamesTheFirstOutputAndTileThatDiffer) {
  const std::string keys = kCountingInput + OutputRowsOn("0,1");
  EXPECT_THAT(AnswerOf(CenteredRows(keys, "broadcast(all)", "broadcast(own)")),
              AllOf(HasSubstr("results_differ"),
                    HasSubstr("output 1: the first tile that differs is [2, 2] at [0, 0], on "
                              "device 0: its element 0 is -2, and on one device -12")));
  EXPECT_THAT(AnswerOf(CenteredRows("", "{{0,1}}", "{{0},{1}}")),
              HasSubstr("output 0: the first tile that differs"));
}

TEST(Unsharded, TilesThatChangedPlacesShowOnlyWithOutputShardings) {
  EXPECT_THAT(AnswerOf(CenteredRows("")), HasSubstr("would go unnoticed"));
  EXPECT_THAT(AnswerOf(CenteredRows(OutputRowsOn("0,1"))),
              AllOf(HasSubstr("agrees_with_unsharded"), Not(HasSubstr("would go unnoticed"))));
  EXPECT_THAT(AnswerOf(CenteredRows(OutputRowsOn("1,0"))), HasSubstr("at [2, 0], on device 0"));
}

TEST(Unsharded, AParameterWithoutAShardingNeedsOneFromTheStep) {
  const char* stated = ", sharding={devices=[2,1]<=[2]}";
  EXPECT_THAT(AnswerOf(CenteredRows("", stated)), HasSubstr("Give the inputs' shardings"));
  EXPECT_THAT(AnswerOf(CenteredRows(R"(, "input_shardings": ["{devices=[2,1]0,1}"])", stated)),
              HasSubstr("agrees_with_unsharded"));
}

TEST(Unsharded, NeverAgreesWithoutComparingValues) {
  EXPECT_THAT(AnswerOf(CenteredRows(R"(, "global_inputs": [{"dtype": "f32", "shape": [4, 2]}])")),
              HasSubstr("UNIMPLEMENTED"));
  EXPECT_THAT(ComplaintOf(CenteredRows(R"(, "inputs": [[], []])")), HasSubstr("or else"));
}

}  // namespace
}  // namespace podsim
