// The search behind FitCollectiveModel.
#pragma once

#include <vector>

#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/collectives/pipeline.h"

namespace podsim {

struct MeasuredDemands {
  const TimingSeries* series = nullptr;
  // One for each schedule that the library could choose.
  std::vector<Demand> demands;
};

CollectiveModel FitToClosedForm(const std::vector<MeasuredDemands>& series,
                                const CollectiveModel& start);

}  // namespace podsim
