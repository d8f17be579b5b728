#include "podsim/sim/scenario/running/sweep.h"

#include <algorithm>
#include <chrono>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"

namespace podsim {
namespace {

Chaos ChaosOf(const PlainRun& plain) { return plain.source().input.chaos.value_or(Chaos()); }

StepContext ContextOfSeed(const PlainRun& plain, uint64_t seed) {
  StepContext context = plain.context();
  if (seed == 0) return context;
  context.order_seed = seed;
  context.default_jitter = ChaosOf(plain).jitter;
  if (!ChaosOf(plain).faults) return context;
  const auto drawn = JsonDocument::Parse(FaultsOfSeed(plain, seed));
  for (const Json fault : drawn->root()) context.faults.push_back(Read<Fault>(fault));
  return context;
}

// An answer that is parsed on first use, which for most steps never comes.
class LazyAnswer {
 public:
  explicit LazyAnswer(const std::string& text) : text_(text) {}

  Json operator[](const char* key) {
    if (parsed_ == nullptr) parsed_ = JsonDocument::Parse(text_);
    return parsed_->root()[key];
  }

 private:
  const std::string& text_;
  std::unique_ptr<JsonDocument> parsed_;
};

// What every seed must keep of one step.
class Invariants {
 public:
  Invariants(const PlainRun& plain, size_t position)
      : chaos_(ChaosOf(plain)),
        step_(plain.steps()[position]),
        result_(plain.result().steps[position]),
        first_(JsonDocument::Parse(result_.answer)) {}

  const AskedStep& step() const { return step_; }

  // Empty if they hold. The failure lacks its seed.
  std::optional<SeedFailure> Check(const StepAnswer& answer, Duration time) const {
    if (!answer.status.ok() || !step_.status.ok()) return CheckRefusal(answer.status);
    LazyAnswer parsed(answer.text);
    if (std::optional<SeedFailure> failure = CheckTime(time, parsed)) return failure;
    if (std::optional<SeedFailure> failure = CheckValues(parsed)) return failure;
    return CheckMemory(parsed);
  }

 private:
  std::optional<SeedFailure> CheckTime(Duration time, LazyAnswer& answer) const {
    if (!chaos_.max_time) return std::nullopt;
    if (first_->root().Find("readings")) {
      for (const Json reading : answer["readings"])
        time = std::max<Duration>(time, std::chrono::nanoseconds(reading["time_ns"].AsInt()));
    }
    if (time > *chaos_.max_time) {
      return Broken("takes too long", Cat("takes ", FormatTime(time), ", and \"max_time\" is ",
                                          FormatTime(*chaos_.max_time)));
    }
    const std::vector<std::string> uncosted = UncostedOpsOf(first_->root());
    if (uncosted.empty()) return std::nullopt;
    return Broken(
        "has only a lower bound on its time",
        Cat("cannot be held to \"max_time\" until \"op_costs\" has ", ListSome(uncosted)));
  }

  std::optional<SeedFailure> CheckValues(LazyAnswer& answer) const {
    for (const char* key : {"outputs", "tiles"}) {
      const std::optional<Json> values = first_->root().Find(key);
      if (!values) continue;
      const std::vector<Mismatch> wrong = FindMismatches(*values, answer[key], tolerance(), 1, key);
      if (wrong.empty()) continue;
      return Broken("has other values", Describe("has other values than seed 0", wrong.front()));
    }
    return std::nullopt;
  }

  // Of what the step expects of its memory, only the upper bounds hold for every seed.
  std::optional<SeedFailure> CheckMemory(LazyAnswer& answer) const {
    if (!step_.header.expect) return std::nullopt;
    for (const char* key : {"max_memory", "peak_memory"}) {
      const std::optional<Json> bounds = step_.header.expect->Find(key);
      if (!bounds || !first_->root().Find(key)) continue;
      for (const Mismatch& wrong :
           FindMismatches(*bounds, answer[key], tolerance(), SIZE_MAX, key)) {
        const bool is_upper_bound = wrong.expected.key() == "$lt" || wrong.expected.key() == "$le";
        if (is_upper_bound)
          return Broken("needs too much memory", Describe("passes its bound on memory", wrong));
      }
    }
    return std::nullopt;
  }

  Tolerance tolerance() const {
    return step_.resolved->Given("tolerance") ? step_.header.tolerance : Tolerance{0, 0};
  }

  std::optional<SeedFailure> CheckRefusal(const absl::Status& status) const {
    const std::optional<Reason> reason = ReasonOf(status);
    if (!status.ok() && reason == ReasonOf(step_.status)) return std::nullopt;
    if (reason && std::ranges::count(chaos_.allow, NameOf(*reason)) > 0) return std::nullopt;
    if (status.ok())
      return Broken("is not refused", Cat("succeeds, and seed 0 ends in ", CauseOf(step_.status)));
    return Broken(
        Cat("is refused: ", CauseOf(status)),
        Cat("is refused with ", absl::StatusCodeToString(status.code()), ": ", status.message()));
  }

  static std::string Describe(std::string_view what, const Mismatch& wrong) {
    return Cat(what, ": ", wrong.path, "\n  expected: ", wrong.wanted,
               "\n  actual:   ", wrong.actual);
  }

  SeedFailure Broken(std::string_view cause, std::string_view message) const {
    return {0, Cat(result_.kind, " ", cause),
            Cat(step_.written.Locate().ToString(), ": ", result_.label, " ", message)};
  }

  Chaos chaos_;
  const AskedStep& step_;
  const StepResult& result_;
  std::unique_ptr<JsonDocument> first_;
};

void TrySeed(const PlainRun& plain, const std::vector<Invariants>& steps, uint64_t seed,
             SweepResult& sweep) {
  StepContext context = ContextOfSeed(plain, seed);
  std::optional<SeedFailure> failure;
  std::optional<int64_t> total;
  // A seed that ends a step early has no time to compare with the others.
  bool is_whole = true;
  for (const Invariants& invariants : steps) {
    const AskedStep& step = invariants.step();
    StepEffects effects{.wants_figures = step.header.expect.has_value(), .program = step.program};
    context.effects = &effects;
    const StepAnswer answer = AnswerStep(*step.kind, *step.resolved, context);
    const Duration time = effects.time.value_or(Duration());
    if (!failure) failure = invariants.Check(answer, time);
    if (answer.status.ok()) total = SaturatingAdd(total.value_or(0), ToNanoseconds(time));
    is_whole &= answer.status.ok() == step.status.ok();
  }
  if (total && is_whole) sweep.AddTime(seed, *total);
  if (!failure) return;
  failure->seed = seed;
  for (size_t i = plain.context().faults.size(); i < context.faults.size(); ++i)
    Append(failure->message, "\n  with the fault: ", context.faults[i].ToString());
  sweep.AddFailure(*std::move(failure));
}

}  // namespace

std::optional<SeedRange> SeedsOf(const Scenario& scenario, const ScenarioOptions& options) {
  const ScenarioInput& input = scenario.source().input;
  if (options.seeds) return SeedRange{options.seed.value_or(0), *options.seeds};
  if (options.seed && (input.chaos || input.seeds)) return SeedRange{*options.seed, 1};
  if (input.seeds) return SeedRange{input.first_seed, static_cast<uint64_t>(*input.seeds)};
  // Seed 0 too is held to "max_time".
  return input.chaos ? std::optional(SeedRange{0, 1}) : std::nullopt;
}

ScenarioOptions ForPlainRun(const Scenario& scenario, ScenarioOptions options) {
  if (SeedsOf(scenario, options)) options.seed.reset();
  return options;
}

void ExcuseOtherSeeds(const Scenario& scenario, const ScenarioOptions& options,
                      ScenarioResult& result) {
  if (scenario.source().input.seeds && (options.seed || options.seeds) && result.holds())
    result.expected_failure.reset();
}

std::string FaultsOfSeed(const PlainRun& plain, uint64_t seed) {
  Duration longest{0};
  for (const AskedStep& step : plain.steps())
    longest = std::max(longest, step.time.value_or(longest));
  return seed == 0 ? "[]" : DrawFaults(ChaosOf(plain), plain.context().topology, longest, seed);
}

SweepResult Sweep(const PlainRun& plain, const SeedRange& seeds) {
  std::vector<Invariants> steps;
  for (size_t i = 0; i < plain.steps().size(); ++i) {
    if (plain.steps()[i].time) steps.emplace_back(plain, i);
  }
  if (steps.empty()) return {};
  SweepResult sweep{.seeds = static_cast<int64_t>(seeds.count)};
  for (uint64_t i = 0; i < seeds.count; ++i)
    TrySeed(plain, steps, seeds.first + (i * seeds.stride), sweep);
  return sweep;
}

StepTraces TraceSeed(const PlainRun& plain, uint64_t seed, size_t trace_limit) {
  StepTraces traces(plain.steps().size());
  StepContext context = ContextOfSeed(plain, seed);
  for (size_t i = 0; i < plain.steps().size(); ++i) {
    const AskedStep& step = plain.steps()[i];
    if (!step.time) continue;
    StepEffects effects{.trace_limit = trace_limit};
    context.effects = &effects;
    AnswerStep(*step.kind, *step.resolved, context);
    traces[i] = std::move(effects.trace);
  }
  return traces;
}

}  // namespace podsim
