// The order in which a pipeline's stage runs its micro-batches.
//
// The model is cut into pp x interleave *chunks* of layers, which are dealt round the stages.
#pragma once

#include <vector>

#include "podsim/sim/training/training.h"

namespace podsim {

// One micro-batch's way through one chunk.
struct ChunkPass {
  int chunk = 0;
  int micro_batch = 0;
  bool is_backward = false;
};

std::vector<ChunkPass> PassesOfStage(const TrainingLayout& layout, int stage);

// Where the layers do not divide evenly, the first and last chunks are the last to get one more,
// since they also have the embedding and the output layer.
int LayersOfChunk(int layers, int chunks, int chunk);

}  // namespace podsim
