// Fits the figures of a family of kernels to measured times:
//
//   DeviceFigures fitted = FitKernelModel(timings, topology.device(0).figures);
//   Duration time = timings[0].kernel.On(fitted);
#pragma once

#include <vector>

#include "podsim/sim/kernels/cost.h"

namespace podsim {

struct KernelTiming {
  // It must have a shape.
  KernelCost kernel;
  // Above 0.
  Duration time{0};
};

// Gives the device with new figures for each family that has timings, which are marked as
// calibrated if they follow them to 35%. A figure that the timings say nothing about stays near its
// start. That is the device's own, or with `is_fresh` a round number. The result is the same on
// every machine.
DeviceFigures FitKernelModel(const std::vector<KernelTiming>& timings, DeviceFigures device,
                             bool is_fresh = false);

}  // namespace podsim
