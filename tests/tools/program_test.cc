#include "podsim/sim/base/internal/json.h"
#include "podsim/sim/base/internal/text.h"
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
