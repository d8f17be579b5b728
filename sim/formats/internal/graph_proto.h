#pragma once

#include "podsim/sim/model/graph.h"
#include "podsim_graph_def.pb.h"

namespace podsim {

Graph FromProto(const proto::GraphDef& message);

}  // namespace podsim
