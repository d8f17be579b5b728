// What sets the training stacks apart.
#pragma once

#include <vector>

#include "podsim/sim/topology/topology.h"
#include "podsim/sim/training/training.h"

namespace podsim {

struct StackRules {
  StateSharding sharding = StateSharding::kFull;
  Recompute recompute = Recompute::kNone;
  PipelineSchedule schedule = PipelineSchedule::kOneForwardOneBackward;
  // What `selective` recomputation keeps.
  std::vector<Activation> selective;
  // Whether recomputation leaves out the layer's last product, whose result nothing needs.
  bool stops_recomputing_early = true;
  // Whether the weights that the kernels read are a 16-bit copy, beside the optimizer's own in f32.
  // If not, there is one copy in f32, which is cast as it is used.
  bool has_working_weights = false;
  // Whether a compiler schedules the whole step. It fuses norms and activations into the products
  // that read them, and gathers and frees each matrix by itself.
  bool is_compiled = false;
  // Held for each logit while the loss is worked out.
  int bytes_per_logit = 0;
};

const StackRules& RulesOf(TrainingStack stack);

struct FittedOverheads {
  // Every figure is set.
  StackOverheads overheads;
  // Whether they were fitted to runs on this kind of device.
  bool is_calibrated = false;
};

// From stacks.json, but for those that the job gives.
FittedOverheads OverheadsFor(const TrainingJob& job, const DeviceSpec& device);

}  // namespace podsim
