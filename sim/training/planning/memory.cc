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

// The most that is held at once, where each block holds `held` from its forward to its backward
// pass.
double MostHeld(const TrainingPlan& plan, int stage, int64_t ModelBlock::* held) {
  // By the stage's own chunks.
  std::vector<double> of_chunk(plan.layout.interleave);
  for (int own = 0; own < plan.layout.interleave; ++own) {
    for (const auto& [block, count] : plan.RunsOfChunk((own * plan.layout.pp) + stage))
      of_chunk[own] += count * static_cast<double>(block->*held);
  }
  double now = 0;
  double most = 0;
  for (const ChunkPass& pass : PassesOfStage(plan.layout, stage)) {
    const double bytes = of_chunk[pass.chunk / plan.layout.pp];
    now += pass.is_backward ? -bytes : bytes;
    most = std::max(most, now);
  }
  return most;
}

int64_t ActivationBytes(const TrainingPlan& plan, int stage) {
  int64_t working = 0;
  for (const TrainingPlan::Run& run : plan.RunsOfStage(stage)) {
    // The next block's offloaded activations arrive while this one's are in use.
    working =
        std::max(working, SaturatingAdd(run.block->working_bytes, run.block->offloaded_bytes));
  }
  return SaturatingAdd(SaturatingRound(MostHeld(plan, stage, &ModelBlock::kept_bytes)), working);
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
  const int64_t owned = plan.OwnedParameters(runs);
  const int64_t value_bytes = BytesPerValue(plan.job);
  TrainingMemory memory{.stage = stage,
                        .optimizer = 2 * kF32Bytes * owned,
                        .activations = ActivationBytes(plan, stage)};

  if (!plan.job.offloaded.empty())
    memory.offloaded = SaturatingRound(MostHeld(plan, stage, &ModelBlock::offloaded_bytes));

  const bool has_working_weights = RulesOf(plan.job.stack).has_working_weights;
  const bool is_fully_sharded = plan.layout.sharding == StateSharding::kFull;
  if (plan.gathers_every_pass() || (is_fully_sharded && !has_working_weights)) {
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
  } else if (has_working_weights) {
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
