#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

constexpr char kPasses[] =
    R"({"name": "good", "tags": ["quick"], "steps": [{"do": "mesh", "rate": false, "shape": [1]}]})";
constexpr char kFails[] =
    R"({"name": "bad", "steps": [{"do": "mesh", "rate": false, "shape": [2]}]})";

TEST(Program, ExitStatusTellsFailureFromBadInput) {
  const TemporaryFolder folder;
  EXPECT_EQ(Podsim({"run", folder.path()}).status, 2);
  EXPECT_EQ(Podsim({"run", folder.Write("a.json", kPasses)}).status, 0);
  EXPECT_EQ(Podsim({"run", folder.Write("b.json", kFails)}).status, 1);
  EXPECT_EQ(Podsim({"run", folder.path(), "--filter", "qu*k"}).status, 0);
  EXPECT_EQ(Podsim({"run", folder.path(), "--filter", "absent"}).status, 2);
  EXPECT_EQ(Podsim({"run", folder.path(), "--filter", "bad", "--topology", "cpu-2"}).status, 0);
  EXPECT_EQ(Podsim({"run", folder.path(), "--explain", "absent"}).status, 2);
  EXPECT_EQ(Podsim({"run", "--no-such-flag"}).status, 2);
  EXPECT_EQ(Podsim({}).status, 2);
  EXPECT_EQ(Podsim({"run", folder.path(), "--update", "--topology", "cpu-2"}).status, 2);
  EXPECT_EQ(Podsim({"--help"}).status, 0);
}

TEST(Program, RunsTheRestOfAFolderPastBadInputAndSkipsTopologies) {
  const TemporaryFolder folder;
  folder.Write("a.json", R"({"step": []})");
  folder.Write("machine.json", R"({"devices": ["CPU:0"]})");
  folder.Write("deep/c.JSON", R"({"topology": "../machine.json", "steps": [{"do": "devices"}]})");
  const ProgramRun run = Podsim({"run", folder.path()});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, HasSubstr("a.json:1:2: step: unknown key"));
  EXPECT_THAT(run.out, HasSubstr("1 passed, 0 failed, 1 with bad input"));
}

TEST(Program, EachFlagChangesWhatIsPrinted) {
  using Words = std::vector<std::string>;
  const TemporaryFolder folder;
  const std::string examples = PODSIM_ROOT "/scenarios";
  const Words hlo = {"hlo", examples + "/hlo/train_step.hlo", "--topology", "tpu-v5e-16"};
  const Words branching = {"hlo", folder.Write("a.hlo", R"(HloModule m
      same { ROOT x = f32[] parameter(0) }
      more { x = f32[] parameter(0) ROOT p = pred[] compare(x, x), direction=EQ }
      ENTRY e { p = pred[] parameter(0) x = f32[] parameter(1) w = f32[] while(x), condition=more, body=same
                ROOT c = f32[] conditional(p, w, w), true_computation=same, false_computation=same })"),
                           "--topology", "cpu-1"};
  const Words hosts = {"topology", "dgx-h100", "--hosts", "4", "--json"};
  const Words tasks = {"topology", examples + "/machines/tf_config.json", "--json"};
  const Words fit = {"calibrate", examples + "/machines/timings.txt", "--topology", "dgx-h100"};
  const Words fuzz = {"fuzz", "--print", "--count", "40"};
  const auto with = [](Words words, const Words& more) {
    words.insert(words.end(), more.begin(), more.end());
    return words;
  };
  for (const auto& [command, flag] : std::vector<std::pair<Words, Words>>{
           {hlo, {"--no-overlap"}},
           {hlo, {"--as-compiled"}},
           {with(hlo, {"--as-compiled"}), {"--overlap"}},
           {hlo, {"--no-undo-widening"}},
           {with(hlo, {"--as-compiled"}), {"--undo-widening"}},
           {with(hlo, {"--mesh", "2,8"}), {"--allow-split-physical-axes"}},
           {branching, {"--trip-count", "w=3"}},
           {with(branching, {"--trip-count", "w=3"}), {"--branch", "c=0"}},
           {hosts, {"--network", "fat_tree"}},
           {hosts, {"--hosts-per-leaf", "2"}},
           {with(hosts, {"--hosts-per-leaf", "2"}), {"--oversubscription", "2"}},
           {hosts, {"--nic-bandwidth", "100Gb/s"}},
           {tasks, {"--gpus-per-task", "2"}},
           {{"topology", examples + "/machines/workstation.txt", "--json"}, {"--gpu", "H100"}},
           {fit, {"--fresh"}},
           {fit, {"--quiet"}},
           {fuzz, {"--max-devices", "2"}},
           {fuzz, {"--max-nodes", "2"}},
           {with(fuzz, {"--dtypes", "f32"}), {"--dtypes", "s32,bf16"}}}) {
    const ProgramRun changed = Podsim(with(command, flag));
    EXPECT_EQ(changed.status, 0) << flag[0] << ": " << changed.err;
    EXPECT_TRUE(changed.out != Podsim(command).out) << flag[0];
  }
}

TEST(Program, PrintsTheSameBytesWithAnyJobs) {
  const std::string examples = PODSIM_ROOT "/scenarios";
  const ProgramRun serial = Podsim({"run", "--json", "--jobs", "1", examples});
  EXPECT_EQ(Podsim({"run", "--json", "--jobs", "7", examples}).out, serial.out);
  const auto first = JsonDocument::Parse(std::string(Split(serial.out, '\n').at(0)));
  EXPECT_TRUE(first->root()["passed"].AsBool());
  EXPECT_GT(first->root()["answers"].size(), 0);
}

TEST(Program, ServesOneLineForEachLine) {
  const ProgramRun run = Podsim(
      {"serve"}, Cat(kPasses, "\r\n\n{\n", R"({"steps": [{"do": "layout", "force": "NHWC"}]})"));
  EXPECT_THAT(Split(run.out, '\n'),
              ElementsAre(R"({"answers":[{"shape":[1],"device_ids":[0]}]})", HasSubstr("<stdin>:3"),
                          HasSubstr("\"formats\":{}"), ""));
}

TEST(Program, TheSchemaComesFromTheReadersTables) {
  const auto schema = JsonDocument::Parse(Podsim({"schema"}).out);
  EXPECT_EQ(schema->root()["definitions"]["scenario"]["properties"]["seed"]["default"].AsInt(), 0);
  EXPECT_THAT(schema->text(), HasSubstr("allow_split_physical_axes"));
}

}  // namespace
}  // namespace podsim
