#include "podsim/sim/scenario/validate.h"

#include "podsim/sim/scenario/fuzzing/fuzzer.h"
#include "podsim/sim/scenario/reading/scenario_stream.h"
#include "podsim/sim/scenario/validation/callback_respondent.h"

namespace podsim {

void VerdictTally::Add(const ScenarioResult& result) {
  constexpr size_t kMostReasons = 3;
  constexpr size_t kMostKeys = 40;
  for (const StepResult& step : result.steps) {
    if (!step.validation) continue;
    Row& row = rows_[step.kind];
    ++row.counts[step.validation->verdict];
    for (const std::string& key : step.validation->not_compared) {
      if (row.not_compared.size() < kMostKeys) row.not_compared.insert(key);
    }
    if (step.validation->verdict != Verdict::kUnsupported) continue;
    const std::string& why = step.validation->why;
    if (row.reasons.size() < kMostReasons || row.reasons.contains(why)) ++row.reasons[why];
  }
}

int64_t VerdictTally::count(Verdict verdict) const {
  int64_t total = 0;
  for (const auto& [kind, row] : rows_)
    total += row.counts.contains(verdict) ? row.counts.at(verdict) : 0;
  return total;
}

bool VerdictTally::compared_nothing() const {
  return count(Verdict::kAgreed) + count(Verdict::kDiffered) + count(Verdict::kKnown) == 0;
}

std::string VerdictTally::ToString() const {
  std::vector<std::string> heading = {"step", "agreed", "differed", "unsupported"};
  std::vector verdicts = {Verdict::kAgreed, Verdict::kDiffered, Verdict::kUnsupported};
  if (count(Verdict::kKnown) > 0) {
    heading.emplace_back("known to differ");
    verdicts.push_back(Verdict::kKnown);
  }
  TextTable table(heading);
  std::string keys;
  std::string reasons;
  for (auto [kind, row] : rows_) {
    std::vector<std::string> cells = {kind};
    for (const Verdict verdict : verdicts) cells.push_back(Cat(row.counts[verdict]));
    table.Add(cells);
    if (!row.not_compared.empty()) Append(keys, "  ", kind, ": ", Join(row.not_compared), "\n");
    int64_t others = row.counts[Verdict::kUnsupported];
    for (const auto& [why, steps] : row.reasons) {
      Append(reasons, "  ", kind, ", ", steps, ": ", why, "\n");
      others -= steps;
    }
    if (others > 0) Append(reasons, "  ", kind, ", ", others, ": other reasons\n");
  }
  std::vector<std::string> totals = {"all"};
  for (const Verdict verdict : verdicts) totals.push_back(Cat(count(verdict)));
  table.Add(totals);
  return Cat(table.ToString(), keys.empty() ? "" : "not compared:\n", keys,
             reasons.empty() ? "" : "unsupported:\n", reasons);
}

std::string Findings::Failures() const {
  std::string text =
      tally.compared_nothing() ? Cat("nothing was compared\n", tally.ToString()) : "";
  for (const Finding& finding : differences)
    Append(text, finding.name, "\n", finding.message, finding.scenario);
  return text;
}

Findings Validate(const Backend& backend, const std::filesystem::path& path,
                  const ValidationOptions& options) {
  CheckScope(options.scope);
  CallbackRespondent respondent(backend, options.devices);
  Findings findings;
  ScenarioStream stream({path.string()});
  while (const std::optional<Scenario> scenario = stream.Next()) {
    const PlainRun plain(*scenario, {.devices = options.devices, .topology = options.topology});
    const ScenarioResult result = ValidateRun(plain, respondent, {.scope = options.scope});
    ++findings.scenarios;
    findings.tally.Add(result);
    if (!result.passed()) findings.differences.push_back({scenario->name(), result.Failures()});
  }
  return findings;
}

Findings Fuzz(const Backend& backend, const FuzzOptions& options) {
  CallbackRespondent respondent(backend, options.devices);
  FuzzOptions chosen = options;
  if (chosen.scope.steps.empty()) chosen.scope.steps = respondent.steps();
  ScenarioGenerator generator(chosen);
  Fuzzer fuzzer(generator, respondent, {.scope = chosen.scope});
  generator.DropUnanswered(
      [&](const std::string& scenario) { return fuzzer.IsCompared(scenario); });
  Findings findings;
  while (findings.scenarios < options.count &&
         std::ssize(findings.differences) < options.max_failures) {
    const int64_t number = findings.scenarios;
    ++findings.scenarios;
    const ScenarioResult result = fuzzer.Try(number);
    findings.tally.Add(result);
    if (!result.passed()) findings.differences.push_back(fuzzer.Shrink(number, result));
  }
  return findings;
}

}  // namespace podsim
