#pragma once

#include "podsim_graph_def.pb.h"

#include "podsim/sim/model/graph.h"

namespace podsim {

Graph FromProto(const proto::GraphDef& message);

}  // namespace podsim
