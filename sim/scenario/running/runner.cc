#include "podsim/sim/scenario/running/runner.h"

#include "absl/strings/match.h"

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/formats/graphs/graph_json.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/scenario/checking/update.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"

namespace podsim {
namespace {

Topology TopologyOfGraph(const ScenarioInput& input, const Graph& graph) {
  JsonWriter list;
  list.BeginObject().Key("devices").BeginArray();
  for (const auto& [name, capability] : graph.extras.devices) {
    list.BeginObject().Member("name", name);
    if (!capability.empty()) list.Member("compute_capability", capability);
    list.EndObject();
  }
  try {
    return ReadTopologyArgument(list.EndArray().EndObject().Take(), input);
  } catch (const BadInput& error) {
    input.graph->Fail(Cat("its tf.devices are no topology: ", error.problem()));
  }
}

Topology TopologyOf(const Scenario::Source& source, const ScenarioOptions& options,
                    const Graph& graph, TopologyCache* cache) {
  const ScenarioInput& input = source.input;
  const bool is_own = input.topology && !options.topology;
  if (!options.topology && !input.topology && !graph.extras.devices.empty())
    return TopologyOfGraph(input, graph);
  const std::string argument = options.topology.value_or("cpu-1");
  const auto read = [&] {
    return is_own ? ReadTopology(*input.topology, source.folder, input, ImportMachine)
                  : ReadTopologyArgument(argument, input, ImportMachine);
  };
  if (cache == nullptr || input.device_types || input.ops) return read();
  return cache->Get(is_own ? Cat(JsonText(*input.topology), source.folder) : argument, read);
}

}  // namespace

Topology TopologyCache::Get(const std::string& key, const std::function<Topology()>& read) {
  constexpr size_t kMostDevicesAndLinks = 1 << 14;
  if (const auto found = topologies_.find(key); found != topologies_.end()) return found->second;
  if (size_ > kMostDevicesAndLinks) *this = {};
  Topology topology = read();
  size_ += 16 + topology.device_count() + topology.links().size();
  topologies_.emplace(key, topology);
  return topology;
}

std::string RefusalJson(const absl::Status& status) {
  JsonWriter out;
  out.BeginObject().Key("error").BeginObject();
  out.Member("code", absl::StatusCodeToString(status.code()));
  if (const std::optional<Reason> reason = ReasonOf(status)) out.Member("reason", NameOf(*reason));
  if (const std::vector<int> ids = DevicesOf(status); !ids.empty()) out.Member("devices", ids);
  return out.Member("message", ToStd(status.message())).EndObject().EndObject().Take();
}

std::string CauseOf(const absl::Status& refusal) {
  const std::optional<Reason> reason = ReasonOf(refusal);
  if (!reason) return absl::StatusCodeToString(refusal.code());
  // Dropping one side of any exchange makes a deadlock, but not a cycle of several.
  const bool is_cycle = reason == Reason::kDeadlock && DevicesOf(refusal).size() > 1 &&
                        absl::StrContains(refusal.message(), "a cycle of waiting");
  // A smaller machine can give another node the same refusal.
  const std::vector<std::string_view> parts = Split(ToStd(refusal.message()), '\'');
  const bool names_node = (reason == Reason::kNoMatchingDevice || reason == Reason::kNoKernel ||
                           reason == Reason::kColocationConflict) &&
                          parts.size() > 2;
  return Cat(NameOf(*reason), is_cycle ? " in a cycle" : "",
             names_node ? Cat(" of ", Quoted(parts[1])) : "");
}

StepAnswer AnswerStep(const StepKind& kind, Json step, const StepContext& context) {
  JsonWriter out;
  const absl::Status status = kind.answer(step, context, out.BeginObject());
  return {status, status.ok() ? out.EndObject().Take() : RefusalJson(status)};
}

PlainRun::PlainRun(WithoutSteps, Scenario scenario, const ScenarioOptions& options,
                   TopologyCache* cache)
    : scenario_(std::move(scenario)),
      options_(options),
      graph_(source().input.graph ? ReadGraph(*source().input.graph, source().folder) : Graph()),
      context_{.topology = TopologyOf(source(), options, graph_, cache),
               .graph = graph_,
               .seed = options.seed.value_or(source().input.seed),
               .faults = source().input.faults,
               .devices = options.devices,
               .folder = source().folder},
      fired_(context_.faults.size()) {}

PlainRun::PlainRun(Scenario scenario, const ScenarioOptions& options, TopologyCache* cache)
    : PlainRun(WithoutSteps(), std::move(scenario), options, cache) {
  const ScenarioInput& input = source().input;
  for (const std::string& node : options.explain) {
    if (graph_.Find(node)) context_.explain.push_back(node);
  }
  result_.explained = context_.explain;
  result_.assumptions = context_.topology.spec().assumptions;
  References references(context_.topology);
  for (const Json step : *input.steps) RunStep(step, references);
  // A step that failed may have ended before the fault was due.
  if (!input.faults.empty() && result_.holds())
    FailUnfired((*source().json)["faults"], input.faults, fired_);
  result_.expected_failure = input.expected_failure;
}

StepAnswer PlainRun::Ask(const StepKind& kind, Json step) const {
  StepEffects effects;
  StepContext context = context_;
  context.effects = &effects;
  return AnswerStep(kind, step, context);
}

std::vector<TextEdit> PlainRun::InFile(std::vector<TextEdit> edits) const {
  for (TextEdit& edit : edits) {
    edit.begin += source().offset;
    edit.end += source().offset;
  }
  return edits;
}

void PlainRun::RunStep(Json written, References& references) {
  AskedStep& step = steps_.emplace_back(AskedStep{&KindOfStep(written), written});
  StepResult& result = result_.steps.emplace_back();
  result.kind = step.kind->name;
  result.label = Cat("steps[", steps_.size() - 1, "] (", result.kind, ")");
  absl::StatusOr<std::unique_ptr<JsonDocument>> derived = references.Resolve(written);
  if (derived.ok()) {
    step.resolved = *derived ? resolved_.emplace_back(*std::move(derived))->root() : written;
    step.header = ReadStepHeader(*step.resolved, *step.kind);
    StepEffects effects{.trace_limit = options_.trace ? options_.trace_limit : 0};
    context_.effects = &effects;
    StepAnswer answer = AnswerStep(*step.kind, *step.resolved, context_);
    context_.effects = nullptr;
    step.status = std::move(answer.status);
    step.time = effects.time;
    step.program = std::move(effects.program);
    result.answer = std::move(answer.text);
    result.trace = std::move(effects.trace);
    NoteFaults(*step.resolved, effects);
  } else {
    step.status = derived.status();
    result.answer = RefusalJson(step.status);
  }
  references.Remember(written, result.answer);
  Judge(step, result);
}

void PlainRun::Judge(const AskedStep& step, StepResult& result) {
  constexpr size_t kMostShown = 10;
  const std::optional<Json>& expect = step.header.expect;
  const bool is_unexpected = !step.status.ok() && !(expect && expect->Find("error"));
  if (is_unexpected) {
    const std::string refusal =
        Cat(absl::StatusCodeToString(step.status.code()), ": ", step.status.message());
    result.failures.push_back(
        Cat(step.written.Locate().ToString(), ": ", result.label, " is refused with ", refusal));
    result.differences.push_back({"error", "no error", refusal});
    Blame(Cat(result.kind, " is refused: ", CauseOf(step.status)));
  }
  if (!step.resolved || (!expect && !options_.display && !options_.update)) return;

  const std::unique_ptr<JsonDocument> parsed = JsonDocument::Parse(result.answer);
  const Json answer = parsed->root();
  if (expect && !is_unexpected) {
    for (const Mismatch& wrong :
         FindMismatches(*expect, answer, step.header.tolerance, kMostShown)) {
      result.failures.push_back(Cat(wrong.expected.Locate().ToString(), ": ", result.label, ": ",
                                    wrong.path, "\n  expected: ", wrong.wanted,
                                    "\n  actual:   ", wrong.actual));
      result.differences.push_back({wrong.path, wrong.wanted, wrong.actual});
      if (wrong.path == "error" && step.status.ok()) Blame(Cat(result.kind, " is not refused"));
      // Almost any change breaks an exact value, so that failure is the same only with its value.
      Blame(Cat(result.kind, ": ", wrong.path, " is ",
                IsBound(wrong.expected) ? Cat("not ", wrong.wanted) : wrong.actual));
    }
    FailUnprovenBounds(*expect, answer, result);
  }
  if (options_.display && step.status.ok()) {
    if (!expect) result.display = step.kind->display({*step.resolved, answer, context_.topology});
    // A program's warnings are of hangs, which a passing "expect" must not hide.
    result.display += DisplayNotes(answer, /*with_warnings=*/!expect || step.program);
  } else if (options_.display && !is_unexpected && !context_.explain.empty()) {
    result.display = Cat("refused: ", step.status.message(), "\n");
  }
  if (options_.update) Update(step, answer, result);
}

// A time that lacks the cost of some op cannot show that the run is fast enough.
void PlainRun::FailUnprovenBounds(Json expect, Json answer, StepResult& result) {
  const std::vector<std::string> uncosted = UncostedOpsOf(answer);
  if (uncosted.empty()) return;
  const std::vector<Json> bounds = UpperBoundsOnTime(expect);
  if (bounds.empty()) return;
  const std::string problem = Cat("only a lower bound, without the cost of ", ListSome(uncosted));
  result.failures.push_back(Cat(bounds[0].Locate().ToString(), ": ", result.label, ": the time is ",
                                problem, "\n  Give each in \"op_costs\", such as {",
                                JsonQuote(uncosted[0]), R"(: {"time": "2ms"}}.)"));
  result.differences.push_back({"time_ns", "a time with an upper bound", problem});
  Blame(Cat(result.kind, ": the time is only a lower bound"));
}

void PlainRun::Update(const AskedStep& step, Json answer, StepResult& result) const {
  // What podsim cannot do yet is no answer to record.
  if (step.status.code() == absl::StatusCode::kUnimplemented) return;
  const std::optional<Json>& expect = step.header.expect;
  const bool expects_answer = expect && expect->size() > 0 && !expect->Find("error");
  std::string obstacle;
  if (expect && !UncostedOpsOf(answer).empty() && !UpperBoundsOnTime(*expect).empty())
    obstacle = "the cost of an op is missing";
  if (expects_answer && !step.status.ok() && !options_.accept_errors)
    obstacle = "it would then expect this error. If that is meant, add --accept-errors";
  if (source().input.expected_failure) obstacle = "the scenario is expected to fail";
  if (source().matrix_case != nullptr) obstacle = "the cases of a matrix share one \"expect\"";
  if (!step.header.recorded_by.empty())
    obstacle = Cat("it was recorded from ", step.header.recorded_by);
  if (obstacle.empty()) {
    result.edits = InFile(EditsToAgree(step.written, step.header, answer, source().is_one_line));
  } else if (!result.failures.empty()) {
    result.failures.push_back(Cat(result.label, " is not updated: ", obstacle));
  }
}

void PlainRun::NoteFaults(Json step, const StepEffects& effects) {
  if (effects.faults_fired.empty()) return;
  for (size_t i = 0; i < fired_.size(); ++i) fired_[i] = fired_[i] || effects.faults_fired[i];
  if (effects.own_faults.empty()) return;
  FailUnfired(step["faults"], effects.own_faults,
              {effects.faults_fired.begin() + std::ssize(fired_), effects.faults_fired.end()});
}

// A test whose fault never strikes would pass while it tested nothing.
void PlainRun::FailUnfired(Json written, const std::vector<Fault>& faults,
                           const std::vector<bool>& fired) {
  for (size_t i = 0; i < faults.size(); ++i) {
    if (fired[i] || faults[i].is_optional) continue;
    result_.failures.push_back(
        Cat(written.At(i)->Locate().ToString(), ": the fault \"", faults[i].ToString(),
            "\" never fired\n  Start it earlier, or mark it \"optional\": true."));
    Blame("a fault never fired");
  }
}

void PlainRun::Blame(std::string cause) {
  if (result_.cause.empty()) result_.cause = std::move(cause);
}

}  // namespace podsim
