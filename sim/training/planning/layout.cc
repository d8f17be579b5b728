#include "podsim/sim/training/planning/layout.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/training/planning/stacks.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidLayout(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidProgram, pieces...);
}

absl::Status RequireDivides(std::string_view part, int64_t divisor, std::string_view whole,
                            int64_t size) {
  if (size % divisor == 0) return absl::OkStatus();
  return InvalidLayout(part, " (", divisor, ") must divide ", whole, " (", size, ")");
}

// A job may leave some devices of a single host idle, as CUDA_VISIBLE_DEVICES would.
absl::Status SetDegrees(const TrainingJob& job, const Topology& topology, TrainingLayout& layout) {
  const int64_t available = std::ssize(topology.numbered());
  layout.tp = job.tp.value_or(1);
  layout.pp = job.pp.value_or(1);
  layout.cp = job.cp.value_or(1);
  layout.ep = job.ep.value_or(1);
  const int64_t one_replica = Product(std::array{layout.tp, layout.pp, layout.cp});
  if (!job.dp)
    PODSIM_RETURN_IF_ERROR(
        RequireDivides("tp x pp x cp", one_replica, "the number of devices", available));
  layout.dp = job.dp.value_or(static_cast<int>(available / one_replica));
  const int64_t used = SaturatingMultiply(one_replica, layout.dp);
  const bool is_part_of_a_host = used < available && topology.hosts().size() == 1;
  if (used == available || is_part_of_a_host) return absl::OkStatus();
  return InvalidLayout("dp x tp x pp", layout.cp > 1 ? " x cp" : "", " is ", used,
                       ", but the topology has ", Counted(available, "device"));
}

absl::Status CheckModelSplit(const TrainingJob& job, const TrainingLayout& layout) {
  const Transformer& model = job.model;
  PODSIM_RETURN_IF_ERROR(RequireDivides("tp", layout.tp, "the heads", model.heads));
  if (layout.tp <= model.kv_heads) {
    PODSIM_RETURN_IF_ERROR(RequireDivides("tp", layout.tp, "the kv_heads", model.kv_heads));
  } else {
    PODSIM_RETURN_IF_ERROR(
        RequireDivides("the kv_heads", model.kv_heads, "a larger tp", layout.tp));
  }
  PODSIM_RETURN_IF_ERROR(RequireDivides("cp", layout.cp, "seq", job.seq));
  if (layout.ep > 1 && model.experts == 0)
    return InvalidLayout("ep is ", layout.ep, ", but the model has no experts");
  PODSIM_RETURN_IF_ERROR(RequireDivides("ep", layout.ep, "the experts", model.experts));
  PODSIM_RETURN_IF_ERROR(RequireDivides("dp_replicate", layout.dp_replicate, "dp", layout.dp));
  return RequireDivides("ep", layout.ep,
                        layout.dp_replicate > 1 ? "the dp ranks of one copy or slice" : "dp",
                        layout.dp / layout.dp_replicate);
}

// A pipeline is filled best by single sequences. Without one, Megatron gives each device about one
// sequence's activations at a time, and the others run a rank's whole batch at once.
int UsualMicroBatch(const TrainingJob& job, const TrainingLayout& layout, int of_one_rank) {
  if (layout.pp > 1) return 1;
  return job.stack == TrainingStack::kMegatron ? std::gcd(of_one_rank, layout.tp) : of_one_rank;
}

absl::Status SetBatches(const TrainingJob& job, TrainingLayout& layout) {
  PODSIM_RETURN_IF_ERROR(RequireDivides("dp", layout.dp, "global_batch", job.global_batch));
  const int of_one_rank = job.global_batch / layout.dp;
  layout.micro_batch = job.micro_batch.value_or(UsualMicroBatch(job, layout, of_one_rank));
  PODSIM_RETURN_IF_ERROR(RequireDivides("dp x micro_batch", int64_t{layout.dp} * layout.micro_batch,
                                        "global_batch", job.global_batch));
  layout.micro_batches = of_one_rank / layout.micro_batch;
  return absl::OkStatus();
}

// As tuned Megatron runs do: the most chunks of equal size, up to a few.
int TunedInterleave(const TrainingJob& job, const TrainingLayout& layout) {
  constexpr int kMostChunks = 8;
  const bool can_interleave = layout.pp > 1 && layout.micro_batches % layout.pp == 0;
  if (job.stack != TrainingStack::kMegatron || job.micro_batch || !can_interleave) return 1;
  int chunks = kMostChunks;
  while (chunks > 1 && job.model.layers % (layout.pp * chunks) != 0) --chunks;
  return chunks;
}

absl::Status SetPipeline(const TrainingJob& job, TrainingLayout& layout) {
  if (layout.pp > 1) layout.schedule = job.schedule.value_or(RulesOf(job.stack).schedule);
  layout.interleave = job.interleave.value_or(TunedInterleave(job, layout));
  if (layout.interleave > 1 && layout.pp == 1)
    return InvalidLayout("interleave needs a pipeline, and pp is 1");
  const int64_t chunks = int64_t{layout.pp} * layout.interleave;
  if (chunks > job.model.layers)
    return InvalidLayout("pp x interleave is ", chunks, ", but the model has only ",
                         Counted(job.model.layers, "layer"));
  if (chunks * layout.micro_batches > limits::kPipelinePasses)
    return Refuse(Reason::kLimitExceeded, "micro-batches x pp x interleave passes the limit of ",
                  limits::kPipelinePasses);
  if (layout.interleave == 1) return absl::OkStatus();
  return RequireDivides("with interleave, pp", layout.pp, "each rank's micro-batches",
                        layout.micro_batches);
}

// Megatron's overlap and sequence parallelism go with its distributed optimizer. PyTorch and XLA
// prefetch weights and overlap gradients. XLA also splits a product to overlap its collective.
void SetOverlap(const TrainingJob& job, TrainingLayout& layout) {
  const bool is_megatron = job.stack == TrainingStack::kMegatron;
  const bool is_classic = is_megatron && layout.sharding == StateSharding::kNone;
  layout.sequence_parallel = layout.tp > 1 && job.sequence_parallel.value_or(!is_classic);
  layout.overlap = job.overlap.value_or(!is_classic);
  const bool overlaps_tp =
      job.stack != TrainingStack::kFsdp && layout.overlap && layout.sequence_parallel;
  layout.tp_overlap = layout.tp > 1 && job.tp_overlap.value_or(overlaps_tp);
}

}  // namespace

absl::Status CheckJobCounts(const TrainingJob& job, const Topology& topology) {
  if (topology.numbered().empty()) return InvalidLayout("the topology has no device to train on");
  const int least = std::min({job.seq, job.global_batch, job.dp.value_or(1), job.tp.value_or(1),
                              job.pp.value_or(1), job.cp.value_or(1), job.ep.value_or(1),
                              job.dp_replicate.value_or(1), job.micro_batch.value_or(1),
                              job.interleave.value_or(1)});
  if (least < 1)
    return InvalidLayout("seq, the batches and each degree of parallelism must be at least 1");
  if (std::max(job.seq, job.global_batch) > limits::kModelSize)
    return Refuse(Reason::kLimitExceeded, "seq or global_batch passes the limit of ",
                  limits::kModelSize);
  const bool names_activations = !job.saved.empty() || !job.offloaded.empty();
  if (names_activations && job.recompute)
    return InvalidLayout(
        "give either 'recompute', or the activations that are 'saved' and 'offloaded'");
  return absl::OkStatus();
}

int CountSlices(const Topology& topology) {
  std::set<int> slices;
  for (const int index : topology.numbered()) {
    if (topology.device(index).type() == "TPU") slices.insert(topology.device(index).slice);
  }
  return std::max(1, static_cast<int>(slices.size()));
}

absl::StatusOr<TrainingLayout> LayoutOf(const TrainingJob& job, const Topology& topology) {
  PODSIM_RETURN_IF_ERROR(CheckJobCounts(job, topology));
  TrainingLayout layout;
  PODSIM_RETURN_IF_ERROR(SetDegrees(job, topology, layout));
  const int slices = CountSlices(topology);
  PODSIM_RETURN_IF_ERROR(
      RequireDivides("the slices", slices, "dp x pp", int64_t{layout.dp} * layout.pp));
  layout.dp_replicate = job.dp_replicate.value_or(std::gcd(layout.dp, slices));
  PODSIM_RETURN_IF_ERROR(CheckModelSplit(job, layout));
  PODSIM_RETURN_IF_ERROR(SetBatches(job, layout));
  PODSIM_RETURN_IF_ERROR(SetPipeline(job, layout));
  const StackRules& rules = RulesOf(job.stack);
  layout.sharding = job.sharding.value_or(rules.sharding);
  if (job.saved.empty() && job.offloaded.empty())
    layout.recompute = job.recompute.value_or(rules.recompute);
  SetOverlap(job, layout);
  return layout;
}

}  // namespace podsim
