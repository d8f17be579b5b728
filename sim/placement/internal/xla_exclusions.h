// The ops that auto-clustering leaves alone, whatever their neighbours.
#pragma once

#include <string_view>

#include "podsim/sim/model/graphs/signature.h"

namespace podsim {

// Empty if a cluster may have it. On an XLA_* device, all that can be compiled is.
std::string_view WhyXlaLeavesOut(std::string_view op, const Signature& signature,
                                 bool is_on_xla_device);

}  // namespace podsim
