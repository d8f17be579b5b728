#include "podsim/sim/training/planning/training_plan.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"
#include "podsim/sim/training/planning/layout.h"
#include "podsim/sim/training/planning/pipeline_schedule.h"

namespace podsim {

absl::StatusOr<TrainingPlan> TrainingPlan::Of(const TrainingJob& job, const Topology& topology) {
  PODSIM_RETURN_IF_ERROR(RequireKnownKind(topology, "the cost of a training step"));
  const bool is_trainable = job.precision != Precision::kF64 && job.precision != Precision::kF4 &&
                            job.precision != Precision::kS8 && job.precision != Precision::kS4;
  if (!is_trainable) {
    return Refuse(Reason::kUnsupported, "podsim has no model of training in ",
                  kPrecisionNames.at(static_cast<size_t>(job.precision)),
                  "; use bf16, f16, f8, tf32 or f32");
  }
  TrainingPlan plan{job};
  PODSIM_ASSIGN_OR_RETURN(plan.job.model, job.model.Completed());
  PODSIM_ASSIGN_OR_RETURN(plan.layout, LayoutOf(plan.job, topology));
  if (CountParameters(plan.job.model) > limits::kParameters ||
      ModelFlops(plan.job) > limits::kStepFlops)
    return Refuse(Reason::kLimitExceeded, "the step passes the limit of ", limits::kParameters,
                  " parameters or ", limits::kStepFlops, " FLOP");
  plan.blocks = BlocksOf(plan.job, plan.layout);
  return plan;
}

std::vector<TrainingPlan::Run> TrainingPlan::RunsOfChunk(int chunk) const {
  std::vector<Run> runs;
  if (chunk == 0) runs.push_back({&blocks.embedding});
  runs.push_back({&blocks.layer, LayersOfChunk(job.model.layers, chunks(), chunk)});
  if (chunk == chunks() - 1) runs.push_back({&blocks.output});
  return runs;
}

std::vector<TrainingPlan::Run> TrainingPlan::RunsOfStage(int stage) const {
  std::vector<Run> runs;
  for (int chunk = stage; chunk < chunks(); chunk += layout.pp) {
    for (const Run& run : RunsOfChunk(chunk)) runs.push_back(run);
  }
  return runs;
}

std::vector<TrainingPlan::WeightSet> TrainingPlan::WeightsOf(const std::vector<Run>& runs) {
  WeightSet dense;
  WeightSet experts{0, ParallelAxis::kExpertData, ParallelAxis::kExpertShard};
  for (const auto& [block, count] : runs) {
    dense.parameters += count * block->dense_parameters;
    experts.parameters += count * block->expert_parameters;
  }
  std::vector<WeightSet> sets = {dense, experts};
  std::erase_if(sets, [](const WeightSet& set) { return set.parameters == 0; });
  return sets;
}

int64_t TrainingPlan::OwnedParameters(const std::vector<Run>& runs) const {
  int64_t owned = 0;
  for (const WeightSet& set : WeightsOf(runs)) {
    const int shards =
        layout.sharding == StateSharding::kNone ? 1 : GroupSizeOf(set.one_copy, layout);
    owned += CeilDivide(set.parameters, shards);
  }
  return owned;
}

double TrainingPlan::FlopsOfStage(int stage) const {
  double flops = 0;
  for (const auto& [block, count] : RunsOfStage(stage)) {
    for (const BlockPass* pass : {&block->forward, &block->backward}) {
      for (const auto& op : pass->ops) {
        if (const BlockKernel* kernel = KernelOf(op)) flops += count * kernel->cost.flops;
      }
    }
  }
  return flops * layout.micro_batches;
}

// Megatron sums bf16 gradients in f32. The others reduce them as they are.
int TrainingPlan::BytesPerGradient() const {
  const bool sums_in_f32 =
      job.stack == TrainingStack::kMegatron && job.precision != Precision::kF16;
  return sums_in_f32 ? static_cast<int>(sizeof(float)) : BytesPerValue(job);
}

}  // namespace podsim
