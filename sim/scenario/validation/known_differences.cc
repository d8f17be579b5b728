#include "podsim/sim/scenario/validation/known_differences.h"

#include <fnmatch.h>

#include "podsim/sim/scenario/steps/step.h"

namespace podsim {
namespace {

struct KnownStepCodec {
  static std::string Read(Json json) {
    if (json.is_number()) return Cat(json.AsUnsigned());
    return std::string(StepNames()[ReadChoice(json, StepNames())]);
  }
  static std::string Schema(SchemaDefinitions& /*definitions*/) {
    return R"({"type":["string","integer"]})";
  }
};

bool IsAtOrBelow(std::string_view path, std::string_view start) {
  if (start.empty() || path == start) return true;
  if (!path.starts_with(start)) return false;
  return path[start.size()] == '.' || path[start.size()] == '[';
}

}  // namespace

template <>
struct Table<KnownDifference> {
  static constexpr std::string_view kName = "known_difference";
  static Fields<KnownDifference> Make() {
    using K = KnownDifference;
    return {Required<&K::scenario>("scenario", "A name, or a glob."),
            Optional<&K::step, KnownStepCodec>("step", "A kind of step, or its number from 0."),
            Optional<&K::path>("path", "Where in the answer, such as devices.a."),
            Required<&K::why>("why", "The cause.")};
  }
};

KnownDifferences::KnownDifferences(const std::filesystem::path& path) {
  const auto document = JsonDocument::Load(path);
  for (const Json json : document->root()["known_differences"].Elements()) {
    Entry& entry = entries_.emplace_back();
    static_cast<KnownDifference&>(entry) = Read<KnownDifference>(json);
    entry.place = json.Locate().ToString();
  }
}

std::string KnownDifferences::Entry::Complaint() const {
  return Cat(place, ": it is listed as a known difference (", why,
             "), but the backend agrees\n  Remove the entry.");
}

bool KnownDifferences::Entry::Covers(size_t position, const StepResult& of) const {
  return !step || step == of.kind || step == Cat(position);
}

std::vector<std::string> KnownDifferences::StaleGlobs() const {
  std::vector<std::string> complaints;
  for (const Entry& entry : entries_) {
    if (entry.was_tried && !entry.was_needed) complaints.push_back(entry.Complaint());
  }
  return complaints;
}

KnownDifferences::InScenario::InScenario(const KnownDifferences& all, const std::string& scenario)
    : all_(all), scenario_(scenario) {
  for (size_t number = 0; number < all.entries_.size(); ++number) {
    if (NameMatches(all.entries_[number].scenario, scenario)) entries_[number] = false;
  }
}

bool KnownDifferences::InScenario::Excuses(size_t position, std::string_view path,
                                           StepResult& step) {
  bool is_excused = false;
  for (auto& [number, was_needed] : entries_) {
    const Entry& entry = all_.entries_[number];
    if (!entry.Covers(position, step) || !IsAtOrBelow(path, entry.path)) continue;
    entry.was_needed = true;
    was_needed = true;
    is_excused = true;
    step.validation->why = entry.why;
  }
  return is_excused;
}

void KnownDifferences::InScenario::Conclude(ScenarioResult& result) const {
  for (StepResult& step : result.steps) {
    StepValidation& validation = step.validation.value();
    if (validation.verdict == Verdict::kAgreed && !validation.why.empty())
      validation.verdict = Verdict::kKnown;
  }
  for (const auto& [number, was_needed] : entries_) {
    const Entry& entry = all_.entries_[number];
    bool was_tried = false;
    for (size_t i = 0; i < result.steps.size(); ++i) {
      const Verdict verdict = result.steps[i].validation->verdict;
      was_tried |= entry.Covers(i, result.steps[i]) &&
                   (verdict == Verdict::kAgreed || verdict == Verdict::kKnown);
    }
    if (!was_tried || was_needed) continue;
    if (entry.scenario == scenario_) {
      result.failures.push_back(entry.Complaint());
    } else {
      entry.was_tried = true;
    }
  }
}

bool NameMatches(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

}  // namespace podsim
