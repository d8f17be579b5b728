#include "podsim/sim/scenario/validation/respondent.h"

#include "absl/strings/cord.h"

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

constexpr char kBackendCausePayload[] = "podsim/backend_cause";

}  // namespace

absl::Status BackendFailure(std::string_view cause, std::string_view details) {
  absl::Status failure = absl::AbortedError(Cat(cause, ": ", details));
  failure.SetPayload(kBackendCausePayload, absl::Cord(ToAbsl(cause)));
  return failure;
}

std::string CauseOfBackendFailure(const absl::Status& failure) {
  return std::string(
      failure.GetPayload(kBackendCausePayload).value_or(absl::Cord("the backend failed")));
}

}  // namespace podsim
