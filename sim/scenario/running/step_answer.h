// Asks one step, and prints its answer or its refusal.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"

#include "podsim/sim/scenario/steps/step.h"

namespace podsim {

struct AskedStep {
  // Whether its "expect" checks an answer, and not a refusal or nothing.
  bool expects_success() const {
    return header.expect && header.expect->size() > 0 && !header.expect->Find("error");
  }
  std::optional<Json> expected_error() const {
    return header.expect ? header.expect->Find("error") : std::nullopt;
  }

  const StepKind* kind = nullptr;
  Json written;
  // With references resolved. Empty if one leads into a step that was refused.
  std::optional<Json> resolved;
  StepHeader header;
  absl::Status status;
  // Of a step that took virtual time.
  std::optional<Duration> time;
  std::optional<Program> program;
};

struct StepAnswer {
  absl::Status status;
  // JSON, for a refusal too.
  std::string text;
};

// Leaves what else the step does in `context.effects`. Throws BadInput.
StepAnswer AnswerStep(const StepKind& kind, Json step, const StepContext& context);

std::string RefusalJson(const absl::Status& status);
// The same for refusals of one kind, whatever their devices, times and words.
std::string CauseOf(const absl::Status& refusal);

}  // namespace podsim
