// Scenarios as the cases of a test framework.
#pragma once

#include <functional>

#include "podsim/sim/scenario/scenario.h"

namespace podsim {

struct ScenarioCase {
  // Letters, digits and underscores, and unique among those found together.
  std::string name;
  // Gives what failed, or nothing.
  std::function<std::string(const ScenarioOptions&)> run;
};

// Throws nothing: bad input becomes a case that fails, and so does a path with no scenario.
std::vector<ScenarioCase> FindScenarioCases(const std::filesystem::path& path);

}  // namespace podsim
