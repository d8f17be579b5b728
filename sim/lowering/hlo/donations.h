#pragma once

#include <map>

#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// By the position of a result: the parameter's array that `input_output_alias` gives it.
std::map<int, int> ReadDonations(const Dataflow& flow);

}  // namespace podsim
