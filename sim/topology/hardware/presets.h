#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct PresetParameters : MachineOptions {
  std::optional<int> slices;
  std::optional<std::vector<int>> dims;
  std::optional<int> count;
  std::optional<double> bandwidth;
  std::optional<Duration> latency;
};

// Refuses a parameter in `object` that is not among `keys`. `owner` is what takes them.
void RequireOnlyParameters(Json object, const std::vector<std::string_view>& keys,
                           std::string_view owner);

// Each name, or pattern of names, with what it stands for.
std::vector<std::pair<std::string, std::string>> ListPresets();

// A name with a dot or a slash is a path. So is that of a file in `folder`, unless a preset has it.
bool NamesPreset(std::string_view name, const std::filesystem::path& folder);

// `name` is the preset's name; `object`, if any, is what holds it and its parameters.
TopologySpec MakePreset(Json name, const PresetParameters& parameters, std::optional<Json> object);

}  // namespace podsim
