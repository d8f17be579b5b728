#include "podsim/sim/scenario/running/update_rules.h"

#include <algorithm>
#include <array>

#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/scenario/checking/references.h"
#include "podsim/sim/scenario/checking/unmeetable_checks.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"

namespace podsim {
namespace {

// As against a refusal of the question itself, such as a mesh that does not fit.
bool IsRunTimeFailure(const absl::Status& status) {
  constexpr std::array kRunTimeReasons = {
      Reason::kDeadlock,     Reason::kCollectiveMismatch, Reason::kOutOfMemory,
      Reason::kDeviceLost,   Reason::kUnreachable,        Reason::kInjectedFault,
      Reason::kTimeOverflow, Reason::kResultsDiffer,      Reason::kUninitializedVariable};
  const std::optional<Reason> reason = ReasonOf(status);
  return reason && std::ranges::count(kRunTimeReasons, *reason) > 0;
}

bool NeedsAcceptance(const AskedStep& step, Json error) {
  if (ContradictsExpect(step, error)) return true;
  const std::optional<Json> expected = step.expected_error();
  const bool is_foreseen = expected && (expected->Find("reason") || expected->Find("code"));
  return IsRunTimeFailure(step.status) && !is_foreseen;
}

}  // namespace

bool ContradictsExpect(const AskedStep& step, Json error) {
  const std::optional<Json> expected = step.expected_error();
  if (!expected) return step.expects_success();
  return std::ranges::any_of(std::array{"code", "reason"}, [&](const char* key) {
    const std::optional<Json> wanted = expected->Find(key);
    const std::optional<Json> found = error.Find(key);
    return wanted && found && !Matches(*wanted, *found, step.header.tolerance);
  });
}

std::string ObstacleToUpdate(const Scenario::Source& source, const AskedStep& step, Json answer,
                             bool accepts_errors) {
  if (!step.header.recorded_by.empty())
    return Cat("it was recorded from ", step.header.recorded_by);
  if (source.matrix_case != nullptr) return "the cases of a matrix share one \"expect\"";
  if (source.input.expected_failure) return "the scenario is expected to fail";

  const std::optional<Json> error = answer.Find("error");
  if (error && !accepts_errors && NeedsAcceptance(step, *error)) return std::string(kErrorObstacle);

  if (const std::optional<Json> cause = answer.Find("depends_on"))
    return Cat("it has several readings until the step gives ", JsonText(*cause));
  const std::optional<Json>& expect = step.header.expect;
  // An answer in place of an error, or the reverse, replaces the whole "expect".
  const bool is_replaced = !expect || step.expected_error().has_value() != error.has_value();
  if (is_replaced) return "";
  if (!UncostedOpsOf(answer).empty() && !UpperBoundsOnTime(*expect).empty())
    return "the cost of an op is missing";
  // Another reason has other keys, so those of the old one may go.
  const bool is_new_error = error && ContradictsExpect(step, *error);
  if (is_new_error && !HasReference(step.written["expect"])) return "";
  return DescribeUnmeetableCheck(step.written["expect"], *expect, answer, step.header.tolerance);
}

}  // namespace podsim
