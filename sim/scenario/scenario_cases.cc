#include "podsim/sim/scenario/scenario_cases.h"

#include <map>
#include <set>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/internal/text.h"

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
    while (!names_.insert(name).second) name = Cat(stem, "_", ++repeats_[stem] + 1);
    cases.push_back({std::move(name), std::move(run)});
  }

  // What the action cannot read becomes a case that fails.
  template <typename Action>
  void Guarded(const std::filesystem::path& path, const Action& action) {
    try {
      action();
    } catch (const BadInput& error) {
      Add(path.filename().string(),
          [problem = std::string(error.what())](const ScenarioOptions&) { return problem; });
    }
  }

  std::vector<ScenarioCase> cases;

 private:
  std::set<std::string> names_;
  std::map<std::string, int> repeats_;
};

std::string FailuresOf(const Scenario& scenario, const ScenarioOptions& options) {
  try {
    return scenario.Run(options).Failures();
  } catch (const BadInput& error) {
    return error.what();
  }
}

}  // namespace

std::vector<ScenarioCase> FindScenarioCases(const std::filesystem::path& path) {
  CaseList list;
  list.Guarded(path, [&] {
    for (const std::filesystem::path& file : FindScenarioFiles(path)) {
      list.Guarded(file, [&] {
        for (const Scenario& scenario :
             file == path ? Scenario::Load(file) : LoadIfScenarios(file)) {
          list.Add(scenario.name(), std::bind_front(FailuresOf, scenario));
        }
      });
    }
    if (list.cases.empty()) throw BadInput({.file = path.string()}, "there is no scenario here");
  });
  return std::move(list.cases);
}

}  // namespace podsim
