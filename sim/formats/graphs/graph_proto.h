#pragma once

#include <optional>
#include <string_view>

#include "podsim_graph_def.pb.h"

#include "podsim/sim/model/graph.h"

namespace podsim {

Graph FromProto(const proto::GraphDef& message);

// MLIR may hold a dtype, a shape or a tensor as a string, such as "tfdtype$DT_FLOAT". Empty for
// any other string. Throws BadInput.
std::optional<AttrValue> DemangleAttr(std::string_view text);

}  // namespace podsim
