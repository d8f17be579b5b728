// How long a kernel takes on a device.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct KernelCost {
  // A count of operations.
  double flops = 0;
  // Read and written.
  int64_t bytes = 0;
  // The whole time, in place of the model's.
  std::optional<Duration> time;
  // It goes on from the kernel before it, in one compiled program.
  bool skips_launch = false;

  // Refuses a negative figure.
  absl::Status Validate() const;
  // The launch overhead, and then the longer of the arithmetic and the memory traffic. A figure
  // that is not set costs nothing.
  Duration On(const DeviceFigures& figures) const;
};

// What the user says that ops cost, in place of podsim's own figure. A key is the name of one op,
// or else of a kind of op.
using OpCosts = std::map<std::string, KernelCost>;

}  // namespace podsim
