// The schedules that NCCL and its like run. They are meant to be pipelined; see pipeline.h.

#pragma once

#include <optional>
#include <vector>

#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/runtime/collectives/domains.h"
#include "podsim/sim/runtime/collectives/schedule.h"

namespace podsim {

// Rings through every member, which leave each domain by different members and so by different
// NICs. A broadcast follows them from the first member, and a reduce back to it.
Schedule MakeRings(CollectiveOp op, const std::vector<Domain>& domains, int most_rings);

// An all-reduce within one domain, as NCCL's tree is there: the sums go along a chain of the
// members, and the result comes back.
Schedule MakeChain(const Domain& domain);

// An all-reduce: rings within each domain, and between domains two binary trees for each member's
// share. Domains of different sizes have chains in place of the rings. Empty for a single domain.
std::optional<Schedule> MakeDoubleTrees(const std::vector<Domain>& domains);

}  // namespace podsim
