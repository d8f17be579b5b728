// What a graph's run shows besides its outputs.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/engine/core/picos.h"
#include "podsim/sim/lowering/run_graph.h"
#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"
#include "podsim/sim/lowering/tf_interpreter/interpreter.h"
#include "podsim/sim/lowering/tf_interpreter/trace_code.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/executor/tally.h"

namespace podsim {

// At most one for each variable. Past a limit on the search, it adds a warning and stops.
void FindRaces(const Interpretation& run, GraphResult& result);
// `tallies` are by op.
std::vector<PathStep> FindCriticalPath(const GraphTrace& trace, const TraceCode& code,
                                       const std::vector<Tally>& tallies, Picos start);

}  // namespace podsim
