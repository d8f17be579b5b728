// An import whose file fits several models can be described and routed over, but gives no answer
// that depends on the model. See TopologySpec::possible_kinds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/topology/topology.h"

namespace podsim {

// A message that names the models and the option.
std::string AskForKind(const std::vector<std::string>& possible_kinds);

// Refuses, and asks for the option, while the model is open. `question` is what depends on it.
absl::Status RequireKnownKind(const Topology& topology, std::string_view question);
// The same, but only if the file shows so little that the GPUs may have no fabric at all.
absl::Status RequireKnownFabric(const Topology& topology);

}  // namespace podsim
