// Where a group's members lie, as a collective library sees it.

#pragma once

#include <vector>

#include "podsim/sim/engine/core/engine.h"

namespace podsim {

// Members that share a host or a fabric. Members are positions in the group.
struct Domain {
  // Each visits every member once. Together they fill the links that join members directly; on a
  // switch there is one.
  std::vector<std::vector<int>> rings;

  int size() const { return static_cast<int>(rings[0].size()); }
};

// In the topology's order. `members` are device indices.
std::vector<Domain> FindDomains(const std::vector<int>& members, int most_rings, Engine& engine);

}  // namespace podsim
