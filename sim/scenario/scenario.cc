#include "podsim/sim/scenario/scenario.h"

#include <algorithm>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/formats/internal/graph_json.h"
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

Topology TopologyOf(const ScenarioInput& input, const ScenarioOptions& options,
                    const std::filesystem::path& folder) {
  if (options.topology) return ReadTopologyArgument(*options.topology, input);
  if (input.topology) return ReadTopology(*input.topology, folder, input);
  return ReadTopologyArgument("cpu-1", input);
}

class Runner {
 public:
  Runner(const Scenario::Source& source, const ScenarioOptions& options)
      : source_(source), options_(options) {}

  ScenarioResult Run() && {
    const ScenarioInput& input = source_.input;
    const auto folder = std::filesystem::path(source_.document->file()).parent_path();
    StepContext context{.topology = TopologyOf(input, options_, folder),
                        .graph = input.graph ? ReadGraph(*input.graph, folder) : Graph(),
                        .seed = options_.seed.value_or(input.seed)};
    for (const std::string& node : options_.explain) {
      if (context.graph.Find(node)) context.explain.push_back(node);
    }
    result_.explained = context.explain;
    for (const Json step : *input.steps) RunStep(step, context);
    return std::move(result_);
  }

 private:
  void RunStep(Json written, StepContext& context) {
    const StepKind& kind = KindOfStep(written);
    StepResult& result = result_.steps.emplace_back();
    result.label = Cat("steps[", result_.steps.size() - 1, "] (", kind.name, ")");
    context.trace = options_.trace ? &result.trace : nullptr;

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
  ScenarioResult result_;
};

}  // namespace

bool ScenarioResult::passed() const {
  return std::all_of(steps.begin(), steps.end(),
                     [](const StepResult& step) { return step.failures.empty(); });
}

std::string ScenarioResult::Failures() const {
  std::string text;
  for (const StepResult& step : steps) {
    for (const std::string& failure : step.failures) Append(text, failure, "\n");
  }
  return text;
}

ScenarioResult Scenario::Run(const ScenarioOptions& options) const {
  return Runner(*source_, options).Run();
}

}  // namespace podsim
