// What a refusal is about, as data. Code that acts on a refusal reads these, and never its message:
//
//   for (const std::string& node : NodesOf(placed.status())) Highlight(node);
//
// They survive WithMessage and WithContext.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace podsim {

// The graph nodes at fault, with the one that the refusal is chiefly about first.
absl::Status WithNodes(absl::Status status, const std::vector<std::string>& names);
std::vector<std::string> NodesOf(const absl::Status& status);

struct BlockedDevice {
  // Its full name.
  std::string device;
  // The op that it is blocked in, for people.
  std::string op;
};

// Of a deadlock. Each device waits for the next, and the last for the first.
absl::Status WithCycle(absl::Status status, const std::vector<BlockedDevice>& cycle);
std::vector<BlockedDevice> CycleOf(const absl::Status& status);

// Two ways out of a refusal: to follow the advice, or to turn an option on.
struct Hint {
  // Such as "Choose another shape".
  std::string advice;
  // Its key in a scenario.
  std::string option;
};

// Also ends the message with the hint, in a scenario's terms.
absl::Status WithHint(const absl::Status& status, const Hint& hint);
std::optional<Hint> HintOf(const absl::Status& status);
// For a caller that words the hint itself, such as a command whose options are flags.
std::string MessageWithoutHint(const absl::Status& status);

}  // namespace podsim
