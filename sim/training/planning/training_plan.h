// All that is settled about a training step before any device is looked at.
#pragma once

#include <cstdint>
#include <vector>

#include "podsim/sim/training/planning/blocks.h"

namespace podsim {

struct TrainingPlan {
  // So many of one block in a row.
  struct Run {
    const ModelBlock* block = nullptr;
    int count = 1;
  };
  // The weights of a device that the same ranks have.
  struct WeightSet {
    int64_t parameters = 0;
    ParallelAxis all_ranks = ParallelAxis::kDenseData;
    ParallelAxis one_copy = ParallelAxis::kDenseShard;
  };

  static absl::StatusOr<TrainingPlan> Of(const TrainingJob& job, const Topology& topology);

  int chunks() const { return layout.pp * layout.interleave; }
  // In the order of the forward pass. The runs point into the plan.
  std::vector<Run> RunsOfChunk(int chunk) const;
  std::vector<Run> RunsOfStage(int stage) const;
  // Those that have any parameters.
  static std::vector<WeightSet> WeightsOf(const std::vector<Run>& runs);
  // The parameters of these that one device updates.
  int64_t OwnedParameters(const std::vector<Run>& runs) const;
  // That one device of the stage does in a step.
  double FlopsOfStage(int stage) const;

  // Whether each block's weights are gathered for each pass and dropped after it. A pipeline's
  // stage would gather them for every micro-batch, so it keeps them through the step.
  bool gathers_every_pass() const {
    return layout.sharding == StateSharding::kFull && layout.pp == 1;
  }
  // Of a gradient as it is summed over micro-batches and ranks.
  int BytesPerGradient() const;

  // Its model is completed.
  TrainingJob job;
  TrainingLayout layout;
  ModelBlocks blocks;
};

}  // namespace podsim
