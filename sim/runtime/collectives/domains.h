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

  // Whether links join some members directly, and yet close no ring. `rings` then has one, in the
  // topology's order, whose hops pass through other members.
  bool lacks_ring = false;

  int size() const { return static_cast<int>(rings[0].size()); }
};

// The members of each domain, as positions, in the topology's order. `members` are device indices.
std::vector<std::vector<int>> SplitIntoDomains(const std::vector<int>& members, Engine& engine);

// In the topology's order. `members` are device indices.
std::vector<Domain> FindDomains(const std::vector<int>& members, int most_rings, Engine& engine);

}  // namespace podsim
