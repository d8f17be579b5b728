// Every schedule has the same three phases: some forward passes to warm up, then a forward and a
// backward pass by turns, and then the backward passes that are left. GPipe warms up with all its
// forward passes. 1F1B warms up with just enough to keep the later stages busy.
//
// With several chunks, a stage takes pp micro-batches through one chunk before it turns to its
// next, which is when the first of them has come round the pipeline.
#include "podsim/sim/training/planning/pipeline_schedule.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

int WarmUpPasses(const TrainingLayout& layout, int stage) {
  const int passes = layout.micro_batches * layout.interleave;
  const int later_stages = layout.pp - 1 - stage;
  if (layout.schedule == PipelineSchedule::kGpipe) return passes;
  if (layout.interleave == 1) return std::min(passes, later_stages);
  return std::min(passes, (2 * later_stages) + ((layout.interleave - 1) * layout.pp));
}

// The stage's nth pass in one direction.
ChunkPass NthPass(const TrainingLayout& layout, int stage, int n, bool is_backward) {
  const int round = n / layout.pp;
  const int turn = round % layout.interleave;
  const int own_chunk = is_backward ? layout.interleave - 1 - turn : turn;
  const int micro_batch = ((round / layout.interleave) * layout.pp) + (n % layout.pp);
  PODSIM_CHECK(micro_batch < layout.micro_batches);
  return {(own_chunk * layout.pp) + stage, micro_batch, is_backward};
}

}  // namespace

std::vector<ChunkPass> PassesOfStage(const TrainingLayout& layout, int stage) {
  const int each_way = layout.micro_batches * layout.interleave;
  const int warm_up = WarmUpPasses(layout, stage);
  std::vector<ChunkPass> passes;
  for (int n = 0; n < each_way + warm_up; ++n) {
    if (n < each_way) passes.push_back(NthPass(layout, stage, n, /*is_backward=*/false));
    if (n >= warm_up) passes.push_back(NthPass(layout, stage, n - warm_up, /*is_backward=*/true));
  }
  return passes;
}

int LayersOfChunk(int layers, int chunks, int chunk) {
  const bool is_first = chunk == 0;
  const bool is_last = chunk == chunks - 1;
  // The place of the chunk in the queue for one more layer.
  int place = chunk - 1;
  if (is_first) place = chunks - 2;
  if (is_last) place = chunks - 1;
  return (layers / chunks) + (place < layers % chunks ? 1 : 0);
}

}  // namespace podsim
