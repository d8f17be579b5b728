// The other side of the backend protocol.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace podsim {

// The cause of a backend that took too long, which makes each further question expensive.
inline constexpr std::string_view kBackendTimedOut = "the backend passed its timeout";

// Says how a backend failed to reply. `cause` is the same for failures of one kind.
absl::Status BackendFailure(std::string_view cause, std::string_view details);
std::string CauseOfBackendFailure(const absl::Status& failure);

class Respondent {
 public:
  virtual ~Respondent() = default;

  // Both are one line of JSON. An error is a BackendFailure.
  virtual absl::StatusOr<std::string> Ask(const std::string& question, size_t most_bytes) = 0;
  // After a line that was no reply. Returns what more is known, as indented lines.
  virtual std::string Restart() { return ""; }
  // For a backend whose replies do not give one.
  virtual std::string name() const = 0;
};

}  // namespace podsim
