#pragma once

#include <string_view>

namespace podsim {

// Whether an op that podsim has no kernel for does so little arithmetic that its time is that of
// reading its inputs and writing its outputs.
bool IsLightOp(std::string_view op);

}  // namespace podsim
