// A job as the programs of a scenario, which hang or finish as it did.
#pragma once

#include <string>

#include "podsim/fakes/ranks/op_graph.h"

namespace podsim::ranks {

// A JSON object, for a step's "programs". The graph must have kept its history.
std::string PlainProgramsOf(const OpGraph& graph);

}  // namespace podsim::ranks
