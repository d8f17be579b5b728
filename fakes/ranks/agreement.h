// Whether the members of a meeting have made the same call.
#pragma once

#include <cstdint>
#include <vector>

#include "podsim/fakes/ranks/op_graph.h"

namespace podsim::ranks {

// The ranks outside the largest set that agrees, or all on a tie. Of an all-to-all, also each pair
// that differs on what passes between them. Sorted, and empty if all agree.
std::vector<int> OddOnesOut(const Meeting& meeting, const CallLine& line);

// Whether it is an all-to-all whose members do not all send the same to everyone.
bool IsUneven(const Meeting& meeting);
// The sizes themselves, or for none, equal shares of `bytes`.
std::vector<int64_t> SizesByMember(const std::vector<int64_t>& sizes, int64_t bytes,
                                   size_t members);

}  // namespace podsim::ranks
