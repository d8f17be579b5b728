// How long a plan's kernels take on one kind of device.
#pragma once

#include "podsim/sim/training/planning/stacks.h"
#include "podsim/sim/training/planning/training_plan.h"

namespace podsim {

class BlockTimes {
 public:
  // The device's figures must be filled in, as a Device's spec is. All three must outlive this.
  BlockTimes(const TrainingPlan& plan, const CostModel& model, const DeviceSpec& device);

  // With the stack's factor.
  Duration TimeOf(const BlockKernel& kernel) const;
  ComputeTimes TimesOf(const BlockPass& pass) const;
  BlockKernel OptimizerKernel(int stage) const;
  Duration step_overhead() const { return fitted_.overheads.step.value(); }

  // Of the whole step.
  ComputeTimes TimesOfStage(int stage) const;

  bool has_calibrated_overheads() const { return fitted_.is_calibrated; }
  bool HasCalibratedKernels() const;

 private:
  void Count(const BlockKernel& kernel, ComputeTimes& times) const;

  const TrainingPlan& plan_;
  const CostModel& model_;
  const DeviceSpec& device_;
  FittedOverheads fitted_;
};

}  // namespace podsim
