// Puts one scenario to a backend, and judges each step. The scenario's own "expect" plays no part.
#pragma once

#include "podsim/sim/scenario/validation/known_differences.h"
#include "podsim/sim/scenario/validation/question.h"
#include "podsim/sim/scenario/validation/respondent.h"

namespace podsim {

struct ValidationRules {
  BackendScope scope;
  std::optional<double> time_band;
  std::shared_ptr<const KnownDifferences> known = std::make_shared<KnownDifferences>();
  // Whether to fill in StepResult::edits with the backend's answers. A difference is then no
  // failure.
  bool records = false;
  // Whether a failure starts with its file and line.
  bool locates_failures = true;
};

ScenarioResult ValidateRun(const PlainRun& plain, Respondent& backend,
                           const ValidationRules& rules);

// The plain run's answers, with every step unsupported and nothing failed.
ScenarioResult UnjudgedResult(const PlainRun& plain);
// The failure starts with `place`. `other` names the side that is not podsim, in at most eight
// letters.
void ReportDifference(std::string_view place, Difference difference, std::string_view other,
                      StepResult& result);

}  // namespace podsim
