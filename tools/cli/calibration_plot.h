#pragma once

#include <string>
#include <vector>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/runtime/calibration.h"

namespace podsim {

// A series beside a model's time for each of its rows.
struct ComparedSeries {
  const TimingSeries* measured = nullptr;
  std::vector<Duration> simulated;
};

// As SVG: time over size, with a panel for each machine and group size.
std::string PlotCalibration(const std::vector<ComparedSeries>& series);

}  // namespace podsim
