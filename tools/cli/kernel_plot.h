// A plot of the kernel model's errors.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "podsim/sim/topology/kernel_model.h"

namespace podsim {

struct PlottedKernel {
  KernelFamily family = KernelFamily::kProduct;
  Duration measured{0};
  Duration simulated{0};
};

// As SVG: simulated over measured time, against the measured time, with a panel for each device.
std::string PlotKernels(const std::map<std::string, std::vector<PlottedKernel>>& devices);

}  // namespace podsim
