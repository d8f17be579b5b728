// The modules and the arrays of a `run` with `hlo`: its inputs, and the check of its outputs.
#pragma once

#include <optional>
#include <vector>

#include "podsim/sim/scenario/steps/hlo_step.h"

namespace podsim {

absl::StatusOr<HloModule> LoadHloSource(const HloSource& source, const StepContext& context);

class HloArrays {
 public:
  static absl::StatusOr<HloArrays> Read(const HloInput& input, const StepContext& context,
                                        const HloModule& module);

  // As [position][parameter]. Unset for a shape-only run.
  const std::optional<std::vector<std::vector<Tensor>>>& inputs() const { return inputs_; }
  // If the step has an `unsharded` module, runs that and compares. It may add a warning.
  absl::Status CheckOutputs(const HloInput& input, const StepContext& context,
                            HloResult& result) const;

 private:
  std::optional<HloModule> unsharded_;
  std::vector<Tensor> global_inputs_;
  std::optional<std::vector<std::vector<Tensor>>> inputs_;
};

}  // namespace podsim
