// The state is that of Adam in mixed precision: an f32 copy of each weight and two f32 moments. The
// activations are at their most when the schedule has the most micro-batches between their forward
// and backward passes, and one block's backward pass is under way.
#include "podsim/sim/training/planning/memory.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/training/planning/pipeline_schedule.h"
#include "podsim/sim/training/planning/stacks.h"

namespace podsim {
namespace {

constexpr int64_t kF32Bytes = 4;

int64_t ActivationBytes(const TrainingPlan& plan, int stage) {
  // By the stage's own chunks.
  std::vector<double> kept(plan.layout.interleave);
  double working = 0;
  for (int own = 0; own < plan.layout.interleave; ++own) {
    for (const auto& [block, count] : plan.RunsOfChunk((own * plan.layout.pp) + stage)) {
      kept[own] += count * static_cast<double>(block->kept_bytes);
      // The next block's offloaded activations arrive while this one's are in use.
      working = std::max(working, static_cast<double>(block->working_bytes) +
                                      static_cast<double>(block->offloaded_bytes));
    }
  }
  double held = 0;
  double most = 0;
  for (const ChunkPass& pass : PassesOfStage(plan.layout, stage)) {
    const double bytes = kept[pass.chunk / plan.layout.pp];
    held += pass.is_backward ? -bytes : bytes;
    most = std::max(most, held);
  }
  return SaturatingRound(most + working);
}

int64_t ParametersOf(const std::vector<TrainingPlan::Run>& runs) {
  int64_t parameters = 0;
  for (const TrainingPlan::WeightSet& set : TrainingPlan::WeightsOf(runs))
    parameters += set.parameters;
  return parameters;
}

}  // namespace

int64_t TrainingMemory::peak() const {
  return SaturatingAdd(weights + gradients + optimizer, activations);
}

TrainingMemory MemoryOfStage(const TrainingPlan& plan, int stage) {
  const std::vector<TrainingPlan::Run> runs = plan.RunsOfStage(stage);
  const int64_t all = ParametersOf(runs);
  const int64_t owned = plan.OwnedParameters(stage);
  const int64_t value_bytes = BytesPerValue(plan.job);
  TrainingMemory memory{.stage = stage,
                        .optimizer = 2 * kF32Bytes * owned,
                        .activations = ActivationBytes(plan, stage)};

  if (plan.layout.sharding == StateSharding::kFull) {
    int64_t largest_block = 0;
    for (const TrainingPlan::Run& run : runs)
      largest_block = std::max(largest_block, ParametersOf({{run.block}}));
    // One block's weights are in use while the next one's arrive. A compiler holds about half of
    // each.
    const bool is_compiled = RulesOf(plan.job.stack).is_compiled;
    const int64_t at_once = is_compiled ? largest_block / 2 : largest_block;
    const int64_t gathered = plan.gathers_every_pass() ? std::min(all, 2 * at_once) : all;
    const int64_t unreduced = plan.gathers_every_pass() ? at_once : all;
    // A compiler also fuses the gradients' cast to f32 into the optimizer.
    const int64_t reduced_bytes = is_compiled ? value_bytes : kF32Bytes;
    memory.weights = (kF32Bytes * owned) + (value_bytes * gathered);
    memory.gradients = (reduced_bytes * owned) + (plan.BytesPerGradient() * unreduced);
  } else if (RulesOf(plan.job.stack).has_working_weights) {
    memory.weights = value_bytes * all;
    memory.gradients = plan.BytesPerGradient() * all;
    if (value_bytes < kF32Bytes) memory.optimizer += kF32Bytes * owned;
  } else {
    memory.weights = kF32Bytes * all;
    memory.gradients = kF32Bytes * all;
  }
  return memory;
}

std::optional<int64_t> CapacityOf(const DeviceSpec& device) {
  if (!device.figures.memory) return std::nullopt;
  return *device.figures.memory - device.figures.reserved.value_or(0);
}

}  // namespace podsim
