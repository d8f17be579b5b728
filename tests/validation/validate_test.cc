// validate, record and fuzz on the command line, with backends that are shell scripts.
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tests/support.h"
#include "podsim/tools/reports/escape.h"

namespace podsim {
namespace {

using ::testing::ContainsRegex;

std::string Examples() { return PODSIM_ROOT "/scenarios"; }
std::string Serve() { return ShellWords({PODSIM_PROGRAM, "serve"}); }

std::string Replying(const std::string& answers) {
  return Cat(
      "while read -r line; do printf '%s\\n' ",
      ShellWords({Cat(R"({"backend":{"name":"box","version":"7"},"answers":[)", answers, "]}")}),
      "; done");
}

ProgramRun ValidateText(const std::string& scenario, const std::string& backend,
                        std::vector<std::string> flags = {}) {
  const TemporaryFolder folder;
  flags.insert(flags.begin(), {"validate", "--backend", backend, folder.Write("a.json", scenario)});
  return Podsim(flags);
}

constexpr const char* kPlaceTwo =
    R"({"name": "two", "topology": "cpu-1", "steps": [{"do": "place"}],
    "graph": [{"name": "a", "op": "NoOp"}, {"name": "b", "op": "NoOp"}]})";

std::string Placed(const std::string& members) {
  return absl::StrReplaceAll(Cat(R"({"devices":{)", members, "}}"),
                             {{"@", "/job:localhost/replica:0/task:0/device:CPU:0"}});
}

std::string Sum(const std::string& dtype, const std::string& values) {
  std::vector<std::string> inputs;
  for (const std::string_view value : Split(values, ' '))
    inputs.push_back(Cat(R"({"dtype":")", dtype, R"(","shape":[],"values":[)", value, "]}"));
  return Cat(R"({"topology": "cpu-)", inputs.size(),
             R"(", "steps": [{"do": "collective", "op": "all_reduce", "inputs": )",
             Bracketed(inputs), "}]}");
}

std::string Outputs(const std::string& dtype, const std::string& value, int count) {
  return Cat(R"({"outputs":)",
             Bracketed(std::vector(
                 count, Cat(R"({"dtype":")", dtype, R"(","shape":[],"values":[)", value, "]}"))),
             "}");
}

TEST(Validate, PodsimAgreesWithItselfOnEveryExample) {
  const ProgramRun run = Podsim(
      {"validate", "--backend", Serve(), Examples(), "--time-band", "0", "-j2", "--seed", "5"});
  EXPECT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_THAT(run.out, ContainsRegex("all +[1-9][0-9]+ +0 +0\n"));
}

TEST(Validate, TheConformanceSuiteFitsAnyTopology) {
  for (const char* topology :
       {"cpu-1", "gpu-3", "dgx-1", "tpu-v4-16", R"({"preset": "switch", "count": 5})",
        R"({"devices": ["CPU:0", {"name": "GPU:0", "id": 7}, {"name": "GPU:1", "id": 2}]})"}) {
    const ProgramRun run =
        Podsim({"run", "-q", Examples() + "/conformance", "--topology", topology});
    EXPECT_EQ(run.status, 0) << topology << run.out << run.err;
  }
}

TEST(Validate, TheBackendGetsNoExpectationReferenceOrFill) {
  const TemporaryFolder folder;
  const std::string heard = folder.path() + "/heard";
  ValidateText(R"({"topology": "gpu-2", "steps": [
      {"do": "mesh", "name": "m", "shape": [2], "expect": {"device_ids": [5]}},
      {"do": "shard", "tensor": {"dtype": "s32", "shape": {"$from": "m.shape"}, "fill": "iota"}, "sharding": "{replicated}"}]})",
               Cat("head -n 1 >", ShellWords({heard})));
  EXPECT_THAT(ReadFile(heard), AllOf(HasSubstr(R"("shape":[2],"values":[0,1])"),
                                     HasSubstr(R"("devices":[{"name":"/job:)"),
                                     Not(HasSubstr("expect")), Not(HasSubstr("$from"))));
}

TEST(Validate, GivesTheFirstDifferenceByPath) {
  EXPECT_EQ(ValidateText(kPlaceTwo, Replying(Placed(R"("b":"@","a":"@")"))).status, 0);
  for (const auto& [answer, path] :
       std::map<std::string, std::string>{{Placed(R"("a":"@","b":"x")"), "devices.b"},
                                          {Placed(R"("a":"@")"), "devices.b"},
                                          {Placed(R"("a":"@","b":"@","c":"@")"), "devices.c"},
                                          {"{}", "devices"},
                                          {"7", "the answer"},
                                          {R"({"error":{"code":"INTERNAL"}})", "error.code"}}) {
    const ProgramRun run = ValidateText(kPlaceTwo, Replying(answer));
    EXPECT_EQ(run.status, 1) << answer;
    EXPECT_THAT(run.out, HasSubstr(Cat("steps[0] (place): ", path, "\n")));
  }
}

TEST(Validate, UnsupportedIsNotAgreed) {
  const ProgramRun run = ValidateText(
      kPlaceTwo, Replying(R"({"error":{"code":"UNIMPLEMENTED","message":"no placer"}})"));
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.out, AllOf(ContainsRegex("place +0 +0 +1"), HasSubstr("backend: no placer")));
  EXPECT_THAT(run.err, HasSubstr("nothing was compared"));
  EXPECT_THAT(ValidateText(kPlaceTwo, "exit 1", {"--ops", "Const"}).out,
              HasSubstr("the op NoOp is outside the limits"));
}

TEST(Validate, TheToleranceFollowsTheDtypeAndTheAddends) {
  // Added one by one from the left, each 1 is lost.
  const std::string addends = "256 1 1 1 1 -256";
  EXPECT_EQ(ValidateText(Sum("bf16", addends), Replying(Outputs("bf16", "0", 6))).status, 0);
  EXPECT_EQ(ValidateText(Sum("bf16", addends), Replying(Outputs("bf16", "4", 6))).status, 0);
  EXPECT_EQ(ValidateText(Sum("bf16", addends), Replying(Outputs("bf16", "32", 6))).status, 1);
  EXPECT_EQ(ValidateText(Sum("f32", addends), Replying(Outputs("f32", "3.99", 6))).status, 1);
  EXPECT_EQ(ValidateText(Sum("s64", "9007199254740992 1"),
                         Replying(Outputs("s64", "9007199254740992", 2)))
                .status,
            1);
  EXPECT_EQ(ValidateText(
                Sum("f32", "1 2"),
                Replying(R"({"outputs":[{"dtype":"f32","shape":[]},{"dtype":"f32","shape":[]}]})"))
                .status,
            1);
}

std::string Maximum(const std::string& values) {
  return absl::StrReplaceAll(Sum("f32", values), {{R"("op")", R"("reduce": "max", "op")"}});
}

int StatusOfReply(const std::string& scenario, const std::string& value, int devices,
                  const std::vector<std::string>& flags = {}) {
  return ValidateText(scenario, Replying(Outputs("f32", value, devices)), flags).status;
}

TEST(Departures, ASubnormalMayCountAsZero) {
  EXPECT_EQ(StatusOfReply(Maximum("1e-45 -1"), "0", 2), 0);
  EXPECT_EQ(StatusOfReply(Maximum("1e-45"), "0", 1), 0);
  EXPECT_EQ(StatusOfReply(Maximum("1e-45 -1"), "-1", 2), 1);
  EXPECT_EQ(StatusOfReply(Maximum("2e-38 -1"), "0", 2), 1);
}

TEST(Departures, AMaximumMayPassOverNanOnlyIfThatIsDeclared) {
  const std::string scenario = Maximum(R"(2 "nan")");
  const ProgramRun undeclared = ValidateText(scenario, Replying(Outputs("f32", "2", 2)));
  EXPECT_EQ(undeclared.status, 1);
  EXPECT_THAT(undeclared.out, HasSubstr("add --skips-nans"));
  const std::string declaring = absl::StrReplaceAll(
      Replying(Outputs("f32", "2", 2)), {{R"("version")", R"("skips_nans":true,"version")"}});
  EXPECT_EQ(ValidateText(scenario, declaring).status, 0);

  const std::vector<std::string> flag = {"--skips-nans"};
  EXPECT_EQ(StatusOfReply(scenario, "2", 2, flag), 0);
  EXPECT_EQ(StatusOfReply(scenario, R"("nan")", 2, flag), 0);
  EXPECT_EQ(StatusOfReply(scenario, "3", 2, flag), 1);
  EXPECT_EQ(StatusOfReply(Maximum(R"("nan")"), R"("-inf")", 1, flag), 0);
  EXPECT_EQ(StatusOfReply(Maximum(R"(1e-45 "nan")"), "0", 2, flag), 0);
  EXPECT_EQ(StatusOfReply(Maximum(R"(1e-45 "nan")"), "0", 2), 1);
  EXPECT_EQ(StatusOfReply(Sum("f32", R"(2 "nan")"), "2", 2, flag), 1);
}

TEST(Departures, OnlyACastOutOfRangeMayGiveAnyNumber) {
  const std::string scenario = R"({"steps": [{"do": "run", "fetch": ["b"]}], "graph": [
      {"name": "a", "op": "Const", "attrs": {"value": {"dtype": "f32", "shape": [3], "values": [1e10, "nan", 5.5]}}},
      {"name": "b", "op": "Cast", "inputs": ["a"], "attrs": {"DstT": "s32"}}]})";
  const auto status = [&](const char* values) {
    const std::string answer =
        Cat(R"({"outputs":{"b":{"dtype":"s32","shape":[3],"values":[)", values, "]}}}");
    return ValidateText(scenario, Replying(answer)).status;
  };
  EXPECT_EQ(status("17,-4,5"), 0);
  EXPECT_EQ(status("17,-4,6"), 1);
}

TEST(Validate, IdleDevicesDoNotWidenTheMargin) {
  const std::string scenario = R"({"topology": "cpu-256", "steps": [{"do": "run", "fetch": ["a"]}],
      "graph": [{"name": "a", "op": "Const", "attrs": {"value": {"dtype": "bf16", "shape": [], "values": [3]}}}]})";
  EXPECT_EQ(
      ValidateText(scenario,
                   Replying(R"({"outputs":{"a":{"dtype":"bf16","shape":[],"values":[2.5]}}})"))
          .status,
      1);
}

TEST(Validate, TimesAreComparedOnlyWithinABand) {
  const std::string scenario =
      R"({"steps": [{"do": "run", "programs": {"*": [{"op": "compute", "time": "1s"}]}}]})";
  const std::string slower = Replying(R"({"time_ns": 1150000000, "watts": 3})");
  EXPECT_THAT(ValidateText(scenario, slower).err, HasSubstr("nothing was compared"));
  EXPECT_THAT(ValidateText(scenario, slower, {"--time-band", "10"}).out,
              HasSubstr("(run): time_ns\n"));
  const ProgramRun wide = ValidateText(scenario, slower, {"--time-band", "20%"});
  EXPECT_EQ(wide.status, 0);
  EXPECT_THAT(wide.out, ContainsRegex("not compared:\n  run: .*max_memory.*watts"));
}

TEST(Validate, KnownDifferencesMustStillDiffer) {
  const TemporaryFolder folder;
  const std::vector<std::string> known = {"--known",
                                          folder.Write("known.json", R"({"known_differences": [
      {"scenario": "t*", "step": "place", "path": "devices.b", "why": "an old driver"}]})")};
  const ProgramRun listed = ValidateText(kPlaceTwo, Replying(Placed(R"("a":"@","b":"x")")), known);
  EXPECT_EQ(listed.status, 0);
  EXPECT_THAT(listed.out, HasSubstr("known to differ: an old driver"));
  EXPECT_EQ(ValidateText(kPlaceTwo, Replying(Placed(R"("a":"x","b":"@")")), known).status, 1);
  EXPECT_THAT(ValidateText(kPlaceTwo, Replying(Placed(R"("a":"@","b":"x","c":"@")")), known).out,
              HasSubstr("(place): devices.c"));
  const ProgramRun mended = ValidateText(kPlaceTwo, Serve(), known);
  EXPECT_EQ(mended.status, 1);
  EXPECT_THAT(mended.err, HasSubstr("but the backend agrees"));
  // One scenario that needs a glob is enough.
  const std::string other =
      absl::StrReplaceAll(kPlaceTwo, {{R"(, {"name": "b", "op": "NoOp"})", ""}});
  EXPECT_EQ(
      ValidateText(Cat("[", other, ",", kPlaceTwo, "]"), Replying(Placed(R"("a":"@")")), known)
          .status,
      0);
  const std::vector<std::string> by_name = {
      "--known",
      folder.Write("all.json", R"({"known_differences": [{"scenario": "two", "why": "?"}]})")};
  EXPECT_THAT(ValidateText(kPlaceTwo, Serve(), by_name).out, HasSubstr("but the backend agrees"));
  EXPECT_EQ(ValidateText(kPlaceTwo, "false", by_name).status, 1);
}

TEST(Validate, ABackendThatMisbehavesIsReportedAndRestarted) {
  for (const auto& [misdeed, report] :
       std::map<std::string, std::string>{{"exit 3", "exited with status 3"},
                                          {"kill -SEGV $$", "signal 11"},
                                          {"sleep 1000", "passed its timeout"},
                                          {"echo Loading; sleep 1000", "no reply"},
                                          {"cat /dev/zero", "flooded its output"},
                                          {"yes 'last words' >&2", "passed its timeout"},
                                          {R"(echo '{"answers":[]}')", "0 answers for 1 step"}}) {
    const TemporaryFolder folder;
    const std::string pid = folder.path() + "/pid";
    const std::string backend = Cat("[ -e ", ShellWords({pid}), " ] && exec ", Serve(),
                                    "; read -r line; sleep 1000 & echo $! >", ShellWords({pid}),
                                    "; echo last words >&2; ", misdeed);
    const ProgramRun run = ValidateText(Cat("[", kPlaceTwo, ",", kPlaceTwo, "]"), backend,
                                        {"--timeout", report == "passed its timeout" ? "5" : "60"});
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.out,
                AllOf(HasSubstr(report), HasSubstr("last words"), HasSubstr("1 passed, 1 failed")));
    EXPECT_TRUE(ProcessEnds(static_cast<int>(*ParseInt(Trim(ReadFile(pid)))))) << misdeed;
  }
}

TEST(Record, WritesWhatCanBeReplayedAndKeepsTheRest) {
  const TemporaryFolder folder;
  const std::string file = folder.Write(
      "a.json", absl::StrReplaceAll(
                    Sum("bf16", "256 1 1 1 1 -256"),
                    {{"}]}]}", "}],\r\n \"expect\": {\"time_ns\": {\"$gt\": 0}} // mine\r\n}]}"}}));
  ASSERT_EQ(Podsim({"record", "--backend", Replying(Outputs("bf16", "1", 6)), file}).status, 0);
  const std::string recorded = ReadFile(file);
  EXPECT_THAT(recorded, AllOf(HasSubstr(R"("recorded_by": "box 7")"), HasSubstr("// mine"),
                              HasSubstr(R"("$gt": 0)"), HasSubstr("outputs")));
  EXPECT_EQ(Podsim({"run", file}).status, 0) << recorded;
  Podsim({"record", "--backend", Replying(Outputs("bf16", "1", 6)), file});
  EXPECT_EQ(ReadFile(file), recorded);
}

TEST(Record, KeepsAnAnswerForEachCaseOfAMatrix) {
  const TemporaryFolder folder;
  const std::string file = folder.Write(
      "a.json", absl::StrReplaceAll(Sum("s32", R"(1 "${x}")"),
                                    {{R"({"topology")",
                                      R"({"name": "sum", "matrix": {"x": [2, 3]}, "topology")"}}));
  const std::string always_three = Replying(Outputs("s32", "3", 2));
  ASSERT_EQ(Podsim({"record", "--backend", always_three, file}).status, 0);
  const std::string recorded = ReadFile(file);
  EXPECT_THAT(Podsim({"run", file}).out,
              AllOf(HasSubstr("FAILED  sum [x=3]"), HasSubstr("1 passed, 1 failed")));
  EXPECT_EQ(Podsim({"record", "--backend", always_three, file}).status, 0);
  EXPECT_EQ(ReadFile(file), recorded);

  // The case that is left out keeps its recording.
  EXPECT_EQ(Podsim({"record", "--backend", Serve(), "--case", "sum [x=3]", file}).status, 0);
  EXPECT_THAT(ReadFile(file), HasSubstr("box 7"));
  EXPECT_EQ(Podsim({"run", file}).status, 0);

  EXPECT_THAT(ComplaintOf(absl::StrReplaceAll(recorded, {{"[2, 3]", "[2, 4]"}})),
              HasSubstr("the matrix has no such case"));
}

TEST(Record, TheConformanceSuiteReplays) {
  const TemporaryFolder folder;
  std::filesystem::copy(Examples() + "/conformance", folder.path());
  const ProgramRun recording = Podsim({"record", "--backend", Serve(), folder.path()});
  EXPECT_EQ(recording.status, 0) << recording.out << recording.err;
  EXPECT_THAT(ReadFile(folder.path() + "/collectives.json"), HasSubstr("recordings"));
  const ProgramRun replay = Podsim({"run", "-q", folder.path()});
  EXPECT_EQ(replay.status, 0) << replay.out << replay.err;
}

TEST(Record, WritesNothingIfAnswersMayHaveSlipped) {
  const TemporaryFolder folder;
  const std::string file = folder.Write("a.json", kPlaceTwo);
  const ProgramRun run = Podsim({"record", "--backend", Serve() + "; echo one more", file});
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.err, HasSubstr("more lines than it was asked for"));
  EXPECT_EQ(ReadFile(file), kPlaceTwo);
}

TEST(Record, UpdateLeavesARealMachinesAnswerAlone) {
  const TemporaryFolder folder;
  const std::string file = folder.Write("a.json", kPlaceTwo);
  EXPECT_EQ(Podsim({"record", "--backend", Replying("{}"), file}).status, 1);
  EXPECT_EQ(ReadFile(file), kPlaceTwo);
  EXPECT_THAT(Podsim({"record", "--backend", Replying(Placed(R"("a":"@","b":"x")")), file}).out,
              HasSubstr("podsim differs"));
  const std::string recorded = ReadFile(file);
  EXPECT_THAT(Podsim({"run", "--update", file}).out,
              HasSubstr("not updated: it was recorded from box 7"));
  EXPECT_EQ(ReadFile(file), recorded);
}

TEST(Log, IsReadInEachSpelling) {
  const TemporaryFolder folder;
  const std::string scenario = folder.Write("a.json", kPlaceTwo);
  for (const char* line : {"b: @/cpu:#", "[1,0]<stdout>:b: (NoOp): @/cpu:#", "0: b: @/cpu:#",
                           "b: (NoOp): @/device:CPU:#",
                           "\xEF\xBB\xBF"
                           "b: (NoOp)@/device:CPU:#\r",
                           "2024-01-02 03:04:05.6: I tensorflow/core/common_runtime/placer.cc:125] "
                           "b: (NoOp): @/device:CPU:#",
                           "$ python train.py\nDevice mapping:\n@/device:GPU:0 -> device: 0, name: "
                           "K\n\n\tb: @/cpu:# "}) {
    for (const char* number : {"0", "1"}) {
      const std::string log =
          absl::StrReplaceAll(line, {{"@", "/job:localhost/replica:0/task:0"}, {"#", number}});
      const ProgramRun run = Podsim({"validate", "--log", folder.Write("a.log", log), scenario});
      EXPECT_EQ(run.status, *number - '0') << log << run.out << run.err;
      EXPECT_THAT(run.out, HasSubstr("1 node only in the graph (a)"));
    }
  }
  EXPECT_EQ(Podsim({"validate", "--log", folder.Write("a.log", "c: /job:a/replica:0/task:0/cpu:0"),
                    scenario})
                .status,
            1);
  EXPECT_EQ(Podsim({"validate", "--log", folder.Write("a.log", "hello"), scenario}).status, 2);
}

TEST(FuzzCommand, StopsDrawingWhatTheBackendNeverAnswers) {
  const std::string backend = ShellWords({"python3", PODSIM_ROOT "/tools/backends/template.py"});
  const ProgramRun run =
      Podsim({"fuzz", "--backend", backend, "--steps", "mesh,shard", "--count", "40"});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, HasSubstr("none of a sample could be compared: mesh, shard of DTensors\n"));
  EXPECT_THAT(run.out, Not(ContainsRegex("\nmesh ")));
}

TEST(FuzzCommand, SavesASmallScenarioThatStillDiffers) {
  const TemporaryFolder folder;
  const std::string backend =
      Cat(Serve(), R"( | sed -u 's/"device_ids":\[0,1,/"device_ids":[1,0,/')");
  const auto fuzz = [&](const char* jobs) {
    return Podsim({"fuzz", "--backend", backend, "--steps", "mesh", "--max-failures", "2", "--out",
                   folder.path(), jobs});
  };
  const ProgramRun run = fuzz("-j1");
  EXPECT_EQ(run.status, 1);
  EXPECT_EQ(fuzz("-j3").out, run.out);
  EXPECT_THAT(Podsim({"validate", "--backend", backend, folder.path()}).out,
              HasSubstr("0 passed, 2 failed"));
  EXPECT_EQ(Podsim({"fuzz", "--backend", Serve(), "--count", "160"}).status, 0);
  EXPECT_THAT(
      Podsim({"fuzz", "--backend", Serve(), "--steps", "place", "--ops", "Relu", "--count", "20"})
          .err,
      HasSubstr("nothing was compared"));
  EXPECT_THAT(Podsim({"fuzz", "--backend", Serve(), "--steps", "plac"}).err,
              HasSubstr("Did you mean 'place'"));
}

}  // namespace
}  // namespace podsim
