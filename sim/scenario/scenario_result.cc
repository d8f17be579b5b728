#include "podsim/sim/scenario/scenario_result.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

// Of equal times, the lower seed stays.
void KeepExtremes(const SweepResult::TimedSeed& timed, SweepResult& sweep) {
  const auto beats = [&](const std::optional<SweepResult::TimedSeed>& held, auto is_better) {
    if (!held) return true;
    if (timed.time_ns == held->time_ns) return timed.seed < held->seed;
    return is_better(timed.time_ns, held->time_ns);
  };
  if (beats(sweep.fastest, std::less())) sweep.fastest = timed;
  if (beats(sweep.slowest, std::greater())) sweep.slowest = timed;
}

void KeepFirstOfCause(SeedFailure failure, std::vector<SeedFailure>& kept) {
  constexpr size_t kMostKept = 5;
  const auto same = std::ranges::find(kept, failure.cause, &SeedFailure::cause);
  if (same != kept.end() && same->seed < failure.seed) return;
  if (same != kept.end()) kept.erase(same);
  const auto place = std::ranges::lower_bound(kept, failure.seed, {}, &SeedFailure::seed);
  kept.insert(place, std::move(failure));
  if (kept.size() > kMostKept) kept.pop_back();
}

}  // namespace

void SweepResult::Add(const SweepResult& other) {
  seeds += other.seeds;
  failed += other.failed;
  for (const SeedFailure& failure : other.failures) KeepFirstOfCause(failure, failures);
  for (const auto& timed : {other.fastest, other.slowest}) {
    if (timed) KeepExtremes(*timed, *this);
  }
  for (const auto& [time, count] : other.times) times[time] += count;
}

void SweepResult::AddTime(uint64_t seed, int64_t time_ns) {
  KeepExtremes({time_ns, seed}, *this);
  constexpr int kBitsKept = 10;
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(time_ns)));
  const int dropped = std::max(0, bits - kBitsKept);
  const int64_t rounded = (time_ns >> dropped) << dropped;
  ++times[rounded];
}

void SweepResult::AddFailure(SeedFailure failure) {
  ++failed;
  KeepFirstOfCause(std::move(failure), failures);
}

int64_t SweepResult::Percentile(int percent) const {
  int64_t total = 0;
  for (const auto& [time, count] : times) total += count;
  int64_t seen = 0;
  for (const auto& [time, count] : times) {
    seen += count;
    if (seen * 100 >= total * percent) return std::max(time, fastest.value().time_ns);
  }
  return slowest.value().time_ns;
}

bool ScenarioResult::holds() const {
  return failures.empty() && (!sweep || sweep->failed == 0) &&
         std::all_of(steps.begin(), steps.end(),
                     [](const StepResult& step) { return step.failures.empty(); });
}

std::string ScenarioResult::Failures() const {
  if (passed()) return "";
  if (expected_failure) {
    return Cat("it passed, but is marked as an expected failure: ", *expected_failure,
               "\n  Remove \"expected_failure\".\n");
  }
  std::string text;
  for (const StepResult& step : steps) {
    for (const std::string& failure : step.failures) Append(text, failure, "\n");
  }
  for (const std::string& failure : failures) Append(text, failure, "\n");
  if (!sweep) return text;
  for (const SeedFailure& failure : sweep->failures)
    Append(text, "seed ", failure.seed, ": ", failure.message, "\n");
  return text;
}

}  // namespace podsim
