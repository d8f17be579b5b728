#include "podsim/sim/scenario/fuzzing/failure_shrinking.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/scenario/fuzzing/shrinker.h"
#include "podsim/sim/scenario/running/sweep.h"

namespace podsim {
namespace {

std::string CauseOfFailure(const ScenarioResult& result) {
  if (!result.cause.empty() || !result.sweep || result.sweep->failures.empty()) return result.cause;
  return Cat("on a seed other than 0, ", result.sweep->failures[0].cause);
}

// A list of nodes is brought in, so that it can shrink. Other files are named by their whole paths.
std::string WithoutRelativePaths(const Scenario::Source& source) {
  const Json root = *source.json;
  return RewriteJson(root, [&](Json value) -> std::optional<std::string> {
    const std::string_view key = value.key();
    if (key == "expect" || key == "attrs" || key == "matrix") return JsonText(value);
    if (!NamesFile(value)) return std::nullopt;
    const auto path =
        std::filesystem::absolute(std::filesystem::path(source.folder) / value.AsString())
            .lexically_normal();
    if (!Exists(path)) return std::nullopt;
    return key == "graph" && ExtensionOf(path) == ".json"
               ? JsonText(JsonDocument::Load(path)->root())
               : JsonQuote(path.string());
  });
}

// The scenario with what the options and the failing seed add written into it.
std::string StandAlone(const Scenario& scenario, const ScenarioOptions& options,
                       const ScenarioResult& result) {
  std::vector<std::pair<std::string_view, std::string>> members = {
      {"expected_failure", ""},
      {"$schema", ""},
      {"written_by", ""},
      {"name", JsonQuote(scenario.name())}};
  if (options.topology) members.emplace_back("topology", StandAloneTopology(*options.topology));
  if (options.seed && !result.sweep) members.emplace_back("seed", Cat(*options.seed));
  const std::optional<Json> chaos = scenario.source().json->Given("chaos");
  if (!result.cause.empty()) {
    members.insert(members.end(), {{"chaos", ""}, {"seeds", ""}, {"first_seed", ""}});
  } else {
    const uint64_t seed = result.sweep->failures[0].seed;
    members.insert(members.end(), {{"first_seed", Cat(seed)}, {"seeds", "1"}});
    const std::string faults =
        FaultsOfSeed(PlainRun(scenario, ForPlainRun(scenario, options)), seed);
    if (chaos) members.emplace_back("chaos", WithMembers(*chaos, {{"faults", faults}}));
  }
  return WithMembers(JsonDocument::Parse(WithoutRelativePaths(scenario.source()))->root(), members);
}

std::string DescribeSize(const std::string& text, const DeviceFactory* devices) {
  const Scenario scenario = Scenario::Parse(text).at(0);
  int64_t ops = 0;
  int64_t faults = 0;
  VisitJson(*scenario.source().json, [&](Json value) {
    if (value.Find("op")) ++ops;
    if (value.key() == "faults") faults += std::ssize(value);
  });
  const PlainRun plain(scenario, {.devices = devices});
  return Cat(Counted(std::ssize(plain.context().topology.numbered()), "device"), ", ",
             Counted(std::ssize(plain.steps()), "step"), ", ", Counted(ops, "op"), ", ",
             Counted(faults, "fault"));
}

}  // namespace

std::optional<ShrunkFailure> ShrinkFailure(const Scenario& scenario,
                                           const ScenarioOptions& options) {
  const ScenarioResult result = scenario.Run(options);
  if (result.holds()) return std::nullopt;
  const std::string cause = CauseOfFailure(result);
  const std::string whole = StandAlone(scenario, options, result);
  constexpr int kMostTries = 20000;
  Trials trials(kMostTries, [&](const std::string& text) {
    return CauseOfFailure(Scenario::Parse(text).at(0).Run({.devices = options.devices})) == cause;
  });
  const std::string smallest = ShrinkScenario(whole, trials);
  return ShrunkFailure{FormatJson(JsonDocument::Parse(smallest)->root()) + "\n", cause,
                       DescribeSize(whole, options.devices),
                       DescribeSize(smallest, options.devices)};
}

}  // namespace podsim
