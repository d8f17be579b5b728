#include "podsim/sim/scenario/scenario_cases.h"

#include <map>
#include <set>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/reading/scenario_stream.h"

namespace podsim {
namespace {

class CaseList {
 public:
  void Add(std::string_view title, std::function<std::string(const ScenarioOptions&)> run) {
    std::string stem;
    for (const char c : title) {
      if (absl::ascii_isalnum(c)) stem += c;
      if (!absl::ascii_isalnum(c) && !stem.empty() && stem.back() != '_') stem += '_';
    }
    if (stem.ends_with('_')) stem.pop_back();
    // GoogleTest would skip a name that starts so.
    if (stem.empty() || stem.starts_with("DISABLED_")) stem.insert(0, "scenario");
    std::string name = stem;
    while (names_.contains(name)) {
      ++repeats_[stem];
      name = Cat(stem, "_", repeats_[stem] + 1);
    }
    names_.insert(name);
    cases.push_back({std::move(name), std::move(run)});
  }

  void AddFailing(const BadInput& error) {
    Add(std::filesystem::path(error.place().file).filename().string(),
        [problem = EscapeControls(error.what())](const ScenarioOptions&) { return problem; });
  }

  std::vector<ScenarioCase> cases;

 private:
  std::set<std::string> names_;
  std::map<std::string, int> repeats_;
};

std::string FailuresOf(const Scenario& scenario, const ScenarioOptions& options) {
  try {
    return EscapeControls(scenario.Run(options).Failures());
  } catch (const BadInput& error) {
    return EscapeControls(error.what());
  }
}

}  // namespace

std::vector<ScenarioCase> FindScenarioCases(const std::filesystem::path& path) {
  CaseList list;
  ScenarioStream stream({path.string()});
  for (bool has_more = true; has_more;) {
    try {
      const std::optional<Scenario> scenario = stream.Next();
      has_more = scenario.has_value();
      if (has_more) list.Add(scenario->name(), std::bind_front(FailuresOf, *scenario));
    } catch (const BadInput& error) {
      list.AddFailing(error);
    }
  }
  return std::move(list.cases);
}

}  // namespace podsim
