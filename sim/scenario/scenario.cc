#include "podsim/sim/scenario/scenario.h"

#include <algorithm>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/formats/internal/graph_json.h"
#include "podsim/sim/formats/internal/importers.h"
#include "podsim/sim/scenario/internal/display.h"
#include "podsim/sim/scenario/internal/expect.h"
#include "podsim/sim/scenario/internal/references.h"
#include "podsim/sim/scenario/internal/scenario_source.h"
#include "podsim/sim/scenario/internal/step.h"
#include "podsim/sim/scenario/internal/update.h"

namespace podsim {
namespace {

std::string RefusalJson(const absl::Status& status) {
  JsonWriter out;
  out.BeginObject().Key("error").BeginObject();
  out.Member("code", absl::StatusCodeToString(status.code()));
  if (const std::optional<Reason> reason = ReasonOf(status)) out.Member("reason", NameOf(*reason));
  if (const std::vector<int> ids = DevicesOf(status); !ids.empty()) out.Member("devices", ids);
  return out.Member("message", ToStd(status.message())).EndObject().EndObject().Take();
}

Topology TopologyOf(const ScenarioInput& input, const ScenarioOptions& options, const Graph& graph,
                    const std::filesystem::path& folder) {
  if (options.topology) return ReadTopologyArgument(*options.topology, input, ImportMachine);
  if (input.topology) return ReadTopology(*input.topology, folder, input, ImportMachine);
  if (graph.extras.devices.empty()) return ReadTopologyArgument("cpu-1", input);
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

class Runner {
 public:
  Runner(const Scenario::Source& source, const ScenarioOptions& options)
      : source_(source), options_(options) {}

  ScenarioResult Run() && {
    const ScenarioInput& input = source_.input;
    const auto folder = std::filesystem::path(source_.document->file()).parent_path();
    Graph graph = input.graph ? ReadGraph(*input.graph, folder) : Graph();
    StepContext context{.topology = TopologyOf(input, options_, graph, folder),
                        .graph = std::move(graph),
                        .seed = options_.seed.value_or(input.seed),
                        .faults = input.faults,
                        .devices = options_.devices,
                        .folder = folder};
    fired_.resize(input.faults.size());
    for (const std::string& node : options_.explain) {
      if (context.graph.Find(node)) context.explain.push_back(node);
    }
    result_.explained = context.explain;
    result_.assumptions = context.topology.spec().assumptions;
    for (const Json step : *input.steps) RunStep(step, context);
    // A step that failed may have ended before the fault was due.
    if (!input.faults.empty() && result_.passed())
      FailUnfired((*source_.json)["faults"], input.faults, fired_);
    return std::move(result_);
  }

 private:
  void RunStep(Json written, StepContext& context) {
    const StepKind& kind = KindOfStep(written);
    StepResult& result = result_.steps.emplace_back();
    result.label = Cat("steps[", result_.steps.size() - 1, "] (", kind.name, ")");
    StepEffects effects{.wants_trace = options_.trace};
    context.effects = &effects;

    absl::StatusOr<std::unique_ptr<JsonDocument>> derived = references_.Resolve(written);
    if (!derived.ok()) {
      result.answer = RefusalJson(derived.status());
      FailUnexpected(written, derived.status(), result);
      references_.Remember(written, result.answer);
      return;
    }
    const Json step = *derived == nullptr ? written : (*derived)->root();
    const StepHeader header = ReadStepHeader(step, kind);
    JsonWriter out;
    const absl::Status status = kind.answer(step, context, out.BeginObject());
    result.answer = status.ok() ? out.EndObject().Take() : RefusalJson(status);
    references_.Remember(written, result.answer);
    result.trace = std::move(effects.trace);
    NoteFaults(step, effects);
    const bool is_unexpected = !status.ok() && !(header.expect && header.expect->Find("error"));
    if (is_unexpected) FailUnexpected(written, status, result);
    if (!header.expect && !options_.display && !options_.update) return;

    const std::unique_ptr<JsonDocument> parsed = JsonDocument::Parse(result.answer);
    const Json answer = parsed->root();
    if (header.expect && !is_unexpected) Check(*header.expect, answer, header.tolerance, result);
    if (options_.display && status.ok()) {
      if (!header.expect) result.display = kind.display({step, answer, context.topology});
      result.display += DisplayNotes(answer, /*with_warnings=*/!header.expect);
    } else if (options_.display && !is_unexpected && !context.explain.empty()) {
      result.display = Cat("refused: ", status.message(), "\n");
    }
    // What podsim cannot do yet is no answer to record.
    if (options_.update && (status.code() != absl::StatusCode::kUnimplemented)) {
      result.edits = EditsToAgree(written, header, answer, source_.is_one_line);
      for (TextEdit& edit : result.edits) {
        edit.begin += source_.offset;
        edit.end += source_.offset;
      }
    }
  }

  void NoteFaults(Json step, const StepEffects& effects) {
    if (effects.faults_fired.empty()) return;
    for (size_t i = 0; i < fired_.size(); ++i) fired_[i] = fired_[i] || effects.faults_fired[i];
    if (effects.own_faults.empty()) return;
    FailUnfired(step["faults"], effects.own_faults,
                {effects.faults_fired.begin() + std::ssize(fired_), effects.faults_fired.end()});
  }

  // A test whose fault never strikes would pass while it tested nothing.
  void FailUnfired(Json written, const std::vector<Fault>& faults, const std::vector<bool>& fired) {
    for (size_t i = 0; i < faults.size(); ++i) {
      if (fired[i] || faults[i].is_optional) continue;
      result_.failures.push_back(
          Cat(written.At(i)->Locate().ToString(), ": the fault \"", faults[i].ToString(),
              "\" never fired\n  Start it earlier, or mark it \"optional\": true."));
    }
  }

  static void FailUnexpected(Json step, const absl::Status& status, StepResult& result) {
    result.failures.push_back(Cat(step.Locate().ToString(), ": ", result.label, " is refused with ",
                                  absl::StatusCodeToString(status.code()), ": ", status.message()));
  }

  static void Check(Json expect, Json answer, const Tolerance& tolerance, StepResult& result) {
    constexpr size_t kMostShown = 10;
    for (const Mismatch& mismatch : FindMismatches(expect, answer, tolerance, kMostShown)) {
      result.failures.push_back(Cat(mismatch.expected.Locate().ToString(), ": ", result.label, ": ",
                                    mismatch.path, "\n  expected: ", mismatch.wanted,
                                    "\n  actual:   ", mismatch.actual));
    }
  }

  const Scenario::Source& source_;
  const ScenarioOptions& options_;
  References references_;
  // For each of the scenario's faults: whether it has fired in any step.
  std::vector<bool> fired_;
  ScenarioResult result_;
};

}  // namespace

bool ScenarioResult::passed() const {
  return failures.empty() && std::all_of(steps.begin(), steps.end(), [](const StepResult& step) {
           return step.failures.empty();
         });
}

std::string ScenarioResult::Failures() const {
  std::string text;
  for (const StepResult& step : steps) {
    for (const std::string& failure : step.failures) Append(text, failure, "\n");
  }
  for (const std::string& failure : failures) Append(text, failure, "\n");
  return text;
}

ScenarioResult Scenario::Run(const ScenarioOptions& options) const {
  return Runner(*source_, options).Run();
}

}  // namespace podsim
