// Compares what many devices computed with what one device computes.
#pragma once

#include <optional>
#include <string>

#include "podsim/sim/model/tensor.h"

namespace podsim {

// Empty if they are equal, within what summing in another order explains.
std::optional<std::string> DescribeDifference(const Tensor& distributed, const Tensor& alone);

}  // namespace podsim
