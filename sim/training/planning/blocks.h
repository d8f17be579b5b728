// The kernels and collectives that one device runs for one micro-batch in each part of the model.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/training/planning/ranks.h"

namespace podsim {

struct BlockKernel {
  // The part of the model, such as "attention".
  std::string_view name;
  KernelCost cost;
  // Whether it counts as attention's time, as the products of attention that is not fused do.
  bool is_attention = false;
};

struct BlockCollective {
  ParallelAxis axis = ParallelAxis::kTensor;
  CollectiveOp op = CollectiveOp::kAllReduce;
  // As nccl-tests gives the size.
  int64_t bytes = 0;
  // A kernel that it runs beside, in pieces or on data of its own.
  std::optional<BlockKernel> beside;
};

// The kernel itself, or the one that the collective runs beside. Null if there is none.
const BlockKernel* KernelOf(const std::variant<BlockKernel, BlockCollective>& op);

struct BlockPass {
  std::vector<std::variant<BlockKernel, BlockCollective>> ops;
  // The host's work, in forward passes of one layer.
  double launches = 0;
};

// The embedding, one layer, or the output layer with the loss. All figures are one device's.
struct ModelBlock {
  std::string_view name;
  BlockPass forward;
  // With whatever it recomputes.
  BlockPass backward;
  int64_t dense_parameters = 0;
  int64_t expert_parameters = 0;
  // Held from the forward pass to the backward pass, on the device and on its host.
  int64_t kept_bytes = 0;
  int64_t offloaded_bytes = 0;
  // Held besides, during the backward pass.
  int64_t working_bytes = 0;
};

struct ModelBlocks {
  ModelBlock embedding;
  ModelBlock layer;
  ModelBlock output;
  // What passes from one stage to the next.
  int64_t boundary_bytes = 0;
};

// The job's model must be completed.
ModelBlocks BlocksOf(const TrainingJob& job, const TrainingLayout& layout);

// Of activations, and of weights as the kernels read them.
int BytesPerValue(const TrainingJob& job);
int64_t CountParameters(const Transformer& model);
// Of one step, forward and backward, with no recomputation and no masked scores.
double ModelFlops(const TrainingJob& job);

}  // namespace podsim
