#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "podsim/sim/base/internal/json.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct PresetParameters {
  std::optional<int> slices;
  std::optional<std::vector<int>> dims;
  std::optional<int> count;
  std::optional<double> bandwidth;
  std::optional<Duration> latency;
};

// A path has a dot or a slash, and a preset's name has neither.
bool LooksLikePreset(std::string_view name);

// `name` is the preset's name; `object`, if any, is what holds it and its parameters.
TopologySpec MakePreset(Json name, const PresetParameters& parameters, std::optional<Json> object);

}  // namespace podsim
