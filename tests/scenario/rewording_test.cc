// Nothing but people reads a message, so other words change no verdict, shrinking or report.
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/scenario/fuzzing/fuzzer.h"
#include "podsim/sim/scenario/fuzzing/shrinker.h"
#include "podsim/sim/scenario/running/runner.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

constexpr const char* kOtherWords = "'other' words: a cycle of waiting, 7 -> 7, or a timeout";

constexpr const char* kCrossedReceives =
    R"({"topology": "gpu-4", "steps": [{"do": "run", "programs": {)"
    R"("0": [{"op": "compute", "time": "1ms"}, {"op": "recv", "from": 2, "bytes": 8}], )"
    R"("2": [{"op": "recv", "from": 0, "bytes": 8}]}}]})";
constexpr const char* kLoneBarrier =
    R"({"topology": "gpu-3", "steps": [{"do": "run", "programs": {"0": [{"op": "barrier"}]}}]})";
constexpr const char* kMisplacedNode =
    R"({"topology": "gpu-4", "steps": [{"do": "place"}], "graph": [)"
    R"({"name": "fine", "op": "NoOp", "device": "GPU:1"}, )"
    R"({"name": "guilty", "op": "NoOp", "device": "GPU:9"}]})";

absl::Status RefusalIn(const std::string& scenario) {
  return PlainRun(Scenario::Parse(scenario).at(0), {.devices = &FakeDevices()})
      .steps()
      .at(0)
      .status;
}

absl::Status Reworded(const absl::Status& status) { return WithMessage(status, kOtherWords); }

TEST(Rewording, ChangesNoCauseAndNoOtherPartOfAnAnswer) {
  for (const auto& [scenario, cause] : {std::pair(kCrossedReceives, "deadlock in a cycle"),
                                        {kLoneBarrier, "deadlock"},
                                        {kMisplacedNode, "no_matching_device of 'guilty'"}}) {
    const absl::Status refusal = RefusalIn(scenario);
    EXPECT_EQ(CauseOf(refusal), cause);
    EXPECT_EQ(CauseOf(Reworded(refusal)), cause);
    const auto without_message = [](const absl::Status& status) {
      return WithMembers(JsonDocument::Parse(RefusalJson(status))->root()["error"],
                         {{"message", ""}});
    };
    EXPECT_EQ(without_message(Reworded(refusal)), without_message(refusal));
  }
}

TEST(Rewording, ChangesNoShrinking) {
  for (const std::string scenario : {kCrossedReceives, kMisplacedNode}) {
    const std::string cause = CauseOf(RefusalIn(scenario));
    Trials plain(1000, [&](const std::string& text) { return CauseOf(RefusalIn(text)) == cause; });
    Trials reworded(
        1000, [&](const std::string& text) { return CauseOf(Reworded(RefusalIn(text))) == cause; });
    const std::string smallest = ShrinkScenario(scenario, plain);
    EXPECT_THAT(smallest, Not(HasSubstr("gpu-4")));
    EXPECT_EQ(ShrinkScenario(scenario, reworded), smallest);
  }
}

// Fails each time, in other words.
class RamblingBackend final : public Respondent {
 public:
  absl::StatusOr<std::string> Ask(const std::string& /*question*/, size_t /*most_bytes*/) override {
    ++questions;
    return WithMessage(BackendFailure(kBackendTimedOut, ""), Cat("failure ", questions));
  }
  std::string name() const override { return "rambling"; }

  int questions = 0;
};

TEST(Rewording, ChangesNoShrinkingOfABackendsFailure) {
  const ScenarioGenerator generator({.scope = {.steps = {"place"}}});
  RamblingBackend backend;
  Fuzzer fuzzer(generator, backend, {});
  const ScenarioResult result = fuzzer.Try(0);
  EXPECT_EQ(result.cause, kBackendTimedOut);
  const Finding finding = fuzzer.Shrink(0, result);
  EXPECT_LT(JsonText(JsonDocument::Parse(finding.scenario)->root()).size(),
            generator.Generate(0).size());
  EXPECT_LE(backend.questions, 21) << "a backend that hangs gets few tries";
}

TEST(Rewording, ChangesNoVerdictAndNoStructureOfAReport) {
  const TemporaryFolder folder;
  const std::string expecting = absl::StrReplaceAll(
      kCrossedReceives,
      {{R"("do": "run")", R"("do": "run", "expect": {"error": {"reason": "deadlock"}})"}});
  const std::string file = folder.Write("a.json", expecting);
  const std::string results = Podsim({"run", file, "--json", "--shard", "0/1"}).out;
  const std::string reworded = absl::StrReplaceAll(results, {{"a cycle of waiting", "a ring"}});
  ASSERT_NE(reworded, results);
  EXPECT_EQ(Podsim({"run", file, "--baseline", folder.Write("base", reworded)}).status, 0);

  const auto page_of = [&](const std::string& lines) {
    const std::string page = folder.path() + "/page.html";
    EXPECT_EQ(Podsim({"merge", folder.Write("shard", lines), "--html", page}).status, 0);
    return absl::StrReplaceAll(ReadFile(page), {{"a cycle of waiting", "a ring"}});
  };
  EXPECT_TRUE(page_of(reworded) == page_of(results));
}

TEST(RefusalDetails, GiveTheCycleWithEachDevicesOp) {
  const std::vector<BlockedDevice> cycle = CycleOf(RefusalIn(kCrossedReceives));
  ASSERT_EQ(cycle.size(), 2U);
  EXPECT_THAT(cycle[0].device, HasSubstr("GPU:0"));
  EXPECT_THAT(cycle[1].device, HasSubstr("GPU:2"));
  EXPECT_THAT(cycle[1].op, HasSubstr("recv"));
  EXPECT_THAT(CycleOf(RefusalIn(kLoneBarrier)), IsEmpty());
}

TEST(RefusalDetails, KeepAnyNameAndAHintThroughAContext) {
  const absl::Status bare = WithNodes(Refusal(Reason::kNoKernel, "no"), {"it's 3:a", ""});
  const absl::Status status = WithContext("here", WithHint(bare, {"Move it", "soft_placement"}));
  EXPECT_THAT(NodesOf(status), ElementsAre("it's 3:a", ""));
  EXPECT_EQ(status.message(), "here: no\n  Move it, or set \"soft_placement\": true.");
  EXPECT_EQ(MessageWithoutHint(status), "here: no");
  EXPECT_EQ(HintOf(status).value().option, "soft_placement");
}

}  // namespace
}  // namespace podsim
