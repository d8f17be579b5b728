// The other side of the backend protocol.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace podsim {

class Respondent {
 public:
  virtual ~Respondent() = default;

  // Both are one line of JSON. An error says how the backend failed to reply.
  virtual absl::StatusOr<std::string> Ask(const std::string& question, size_t most_bytes) = 0;
  // After a line that was no reply. Returns what more is known, as indented lines.
  virtual std::string Restart() { return ""; }
  // For a backend whose replies do not give one.
  virtual std::string name() const = 0;
};

}  // namespace podsim
