#pragma once

#include <functional>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// Makes synchronous collectives asynchronous, and orders each region to hide them, as a
// latency-hiding scheduler would. `estimate` gives the time of a kernel or a collective.
void OverlapCollectives(Dataflow& flow, bool hides_reduce_scatters,
                        const std::function<Duration(const FlowNode&)>& estimate);

}  // namespace podsim
