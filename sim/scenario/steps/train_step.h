// The `train` step, which `podsim train` shares.
#pragma once

#include "podsim/sim/scenario/steps/simulated_step.h"
#include "podsim/sim/training/training.h"

namespace podsim {

absl::Status AnswerTraining(const TrainingJob& job, const SimulationInput& input,
                            const StepContext& context, JsonWriter& out);

// All the answer's members but those by device.
void WriteTrainingSummary(const TrainingResult& result, JsonWriter& out);

}  // namespace podsim
