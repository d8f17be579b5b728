// Settles a job's choices.
#pragma once

#include "podsim/sim/training/training.h"

namespace podsim {

// Fills in the defaults, and refuses what does not divide. The job's model must be completed.
absl::StatusOr<TrainingLayout> LayoutOf(const TrainingJob& job, const Topology& topology);

// The checks that hold whatever the layout.
absl::Status CheckJobCounts(const TrainingJob& job, const Topology& topology);

// The TPU slices of the topology; 1 for other devices.
int CountSlices(const Topology& topology);

}  // namespace podsim
