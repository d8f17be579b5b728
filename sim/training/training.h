// Builds the programs of one training step of a transformer, and runs them:
//
//   TrainingJob job{.model = *Transformer::Named("llama3-70b"), .seq = 8192, .global_batch = 1024,
//                   .tp = 8, .pp = 4};
//   TrainingResult step = *RunTraining(cluster, job);
//
// docs/training.md explains each choice, and gives its default.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/program.h"
#include "podsim/sim/training/transformer.h"

namespace podsim {

// Whose schedule, overlap and overheads the step has.
enum class TrainingStack : uint8_t { kMegatron, kFsdp, kMaxText };
// What is split over the data-parallel ranks.
enum class StateSharding : uint8_t { kNone, kOptimizer, kFull };
enum class Recompute : uint8_t { kNone, kSelective, kFull };
enum class PipelineSchedule : uint8_t { kOneForwardOneBackward, kGpipe };

// What a layer's forward pass makes and its backward pass needs. The names are MaxText's.
enum class Activation : uint8_t {
  kLayerInput,
  kNorms,
  kQuery,
  kKey,
  kValue,
  // Or of a fused kernel, each query's sum of them.
  kScores,
  kContext,
  kOutProjection,
  // The gate, or the only first product of an MLP without one.
  kMlpGate,
  kMlpUp,
  kMlpActivation,
};

// How a stack's step differs from the sum of its kernels. One that is unset is the stack's own.
struct StackOverheads {
  // Factors on the kernel model's times.
  std::optional<double> product_factor;
  std::optional<double> attention_factor;
  std::optional<double> elementwise_factor;
  // What the host takes to launch the kernels of one layer's forward pass.
  std::optional<Duration> layer_launch;
  // Once a step: loading data, logging, and waiting for the loss.
  std::optional<Duration> step;

  bool operator==(const StackOverheads&) const = default;
};

struct TrainingJob {
  TrainingStack stack = TrainingStack::kMegatron;
  Transformer model;
  // Batches count sequences.
  int seq = 0;
  int global_batch = 0;
  // Of products. With kF8, everything else is in bf16.
  Precision precision = Precision::kBf16;
  bool flash_attention = true;

  // The degrees of data, tensor, pipeline and context parallelism multiply to the number of
  // devices.
  std::optional<int> dp;
  std::optional<int> tp;
  std::optional<int> pp;
  std::optional<int> cp;
  // These two divide `dp`: the ranks that share out the experts, and the copies of the sharded
  // state.
  std::optional<int> ep;
  std::optional<int> dp_replicate;

  std::optional<int> micro_batch;
  std::optional<int> interleave;
  std::optional<PipelineSchedule> schedule;
  std::optional<bool> sequence_parallel;
  std::optional<StateSharding> sharding;
  std::optional<Recompute> recompute;
  // With either, only these activations are kept, on the device or on the host.
  std::vector<Activation> saved;
  std::vector<Activation> offloaded;
  // Whether data-parallel and pipeline traffic runs beside compute, and tensor-parallel traffic.
  std::optional<bool> overlap;
  std::optional<bool> tp_overlap;
  StackOverheads overheads;
  // Off, a step that does not fit is run all the same.
  bool check_memory = true;
};

// A job's choices, with the defaults filled in.
struct TrainingLayout {
  int devices() const { return dp * tp * pp * cp; }

  int dp = 1;
  int tp = 1;
  int pp = 1;
  int cp = 1;
  int ep = 1;
  int dp_replicate = 1;
  int micro_batch = 1;
  // That each data-parallel rank runs in one step.
  int micro_batches = 1;
  int interleave = 1;
  PipelineSchedule schedule = PipelineSchedule::kOneForwardOneBackward;
  bool sequence_parallel = false;
  StateSharding sharding = StateSharding::kNone;
  // Unset where the job names its activations.
  std::optional<Recompute> recompute;
  bool overlap = false;
  bool tp_overlap = false;
};

// The bytes on one device.
struct TrainingMemory {
  int64_t peak() const;
  bool fits() const { return !capacity || peak() <= *capacity; }

  int stage = 0;
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  int64_t activations = 0;
  // The activations that it has on its host. They are no part of the peak.
  int64_t offloaded = 0;
  std::optional<int64_t> capacity;
};

// What one device computes in a step, with no fault.
struct ComputeTimes {
  Duration total() const {
    return products + attention + elementwise + launch_gaps + step_overhead;
  }

  Duration products{0};
  Duration attention{0};
  Duration elementwise{0};
  // While the device waits for its host to launch kernels.
  Duration launch_gaps{0};
  Duration step_overhead{0};
  // What the host spends on launches. All but `launch_gaps` is hidden behind kernels.
  Duration host{0};
};

struct TrainingResult {
  RunResult run;
  TrainingLayout layout;
  // Ids, with the tensor-parallel rank varying fastest, and then context, data and pipeline.
  std::vector<int> device_order;
  // Of the device with the least room, and of the one with the most to compute.
  TrainingMemory memory;
  ComputeTimes compute;
  int64_t parameters = 0;
  double tokens_per_second = 0;
  // Shares of the devices' peak rate: the model's own arithmetic, and that with recomputation.
  double mfu = 0;
  double utilization = 0;
  // The others ran only their data-parallel collectives, and report their counterparts' times.
  int devices_run_in_full = 0;
};

// Refuses a layout that the model, the batch or the topology cannot have.
absl::StatusOr<TrainingResult> RunTraining(Cluster& cluster, const TrainingJob& job);

}  // namespace podsim
