// The memory that a training step needs.
#pragma once

#include "podsim/sim/training/planning/training_plan.h"

namespace podsim {

// On each device of the stage. It leaves the capacity unset.
TrainingMemory MemoryOfStage(const TrainingPlan& plan, int stage);

// Unset for a device with no limit.
std::optional<int64_t> CapacityOf(const DeviceSpec& device);

}  // namespace podsim
