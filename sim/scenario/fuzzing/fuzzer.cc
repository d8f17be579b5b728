#include "podsim/sim/scenario/fuzzing/fuzzer.h"

#include <algorithm>

#include "podsim/sim/scenario/fuzzing/shrinker.h"

namespace podsim {
namespace {

// The same choices with one stretch left out, set to 0, or made smaller.
std::vector<std::vector<int>> SimplerChoices(const std::vector<int>& choices, size_t at) {
  std::vector<std::vector<int>> simpler;
  for (const int value : {0, 1, choices[at] / 2, choices[at] - 1}) {
    if (value < 0 || value >= choices[at]) continue;
    simpler.push_back(choices);
    simpler.back()[at] = value;
  }
  for (const size_t length : {8, 4, 2, 1}) {
    if (at + length > choices.size()) continue;
    std::vector<int>& shorter = simpler.emplace_back(choices);
    const auto first = shorter.begin() + static_cast<ptrdiff_t>(at);
    shorter.erase(first, first + static_cast<ptrdiff_t>(length));
  }
  return simpler;
}

}  // namespace

ScenarioResult Fuzzer::Judge(const std::string& scenario) {
  const PlainRun plain(Scenario::Parse(scenario, {.file = "generated"}).at(0),
                       {.devices = generator_.options().devices}, &topologies_);
  return ValidateRun(plain, backend_, rules_);
}

bool Fuzzer::IsCompared(const std::string& scenario) {
  if (has_timed_out_) return true;
  const ScenarioResult result = Judge(scenario);
  has_timed_out_ = result.cause == kBackendTimedOut;
  return std::ranges::any_of(result.steps, [](const StepResult& step) {
    return step.validation->verdict != Verdict::kUnsupported;
  });
}

// This keeps counts, shapes and shardings in step with each other, which edits of the text cannot.
std::string Fuzzer::ShrinkChoices(
    int64_t number, const std::function<bool(const std::string&)>& still_fails) const {
  auto [best, choices] = generator_.Write(number, nullptr);
  // Graphs shrink better node by node, and all their choices would take long to try.
  constexpr size_t kMostTried = 96;
  bool has_shrunk = true;
  while (has_shrunk) {
    has_shrunk = false;
    for (size_t at = 0; at < std::min(choices.size(), kMostTried); ++at) {
      for (const std::vector<int>& simpler : SimplerChoices(choices, at)) {
        auto [text, made] = generator_.Write(number, &simpler);
        const bool is_simpler =
            text.size() < best.size() || (text.size() == best.size() && made < choices);
        if (!is_simpler || (text != best && !still_fails(text))) continue;
        best = std::move(text);
        choices = std::move(made);
        has_shrunk = true;
        break;
      }
    }
  }
  return best;
}

Finding Fuzzer::Shrink(int64_t number, const ScenarioResult& result) {
  // A backend that hangs costs its whole timeout for each try.
  constexpr int kMostTries = 3000;
  constexpr int kMostTriesOfAHang = 20;
  const int tries = result.cause == kBackendTimedOut ? kMostTriesOfAHang : kMostTries;
  ScenarioResult last = result;
  Trials trials(tries, [&](const std::string& scenario) {
    ScenarioResult other = Judge(scenario);
    if (other.passed() || other.cause != result.cause) return false;
    last = std::move(other);
    return true;
  });
  const std::string smaller =
      ShrinkChoices(number, [&](const std::string& text) { return trials.StillFails(text); });
  const std::string smallest = ShrinkScenario(
      smaller, trials, {.keeps_topology = generator_.options().topology.has_value()});
  std::string message;
  for (const StepResult& step : last.steps) {
    for (const std::string& failure : step.failures) Append(message, failure, "\n");
  }
  return {generator_.NameOf(number), message,
          FormatJson(JsonDocument::Parse(smallest)->root()) + "\n"};
}

}  // namespace podsim
