// How tensors get into a step, and into its answer.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/model/tensor_literal.h"
#include "podsim/sim/scenario/steps/step.h"

namespace podsim {

absl::StatusOr<Tensor> Materialize(const TensorLiteral& literal, const StepContext& context,
                                   uint64_t seed);
// Tensors with their values, unless together they pass the limit. `name` names one by its position.
absl::StatusOr<std::vector<Tensor>> MaterializeAll(
    const std::vector<const TensorLiteral*>& literals, const StepContext& context,
    const std::function<std::string(size_t)>& name);

// Refuses an answer that would print too many values.
absl::Status CheckValueCount(const std::vector<std::optional<Tensor>>& tensors,
                             const StepContext& context);
// The member "values", or "array" where arrays are lent. A shape-only tensor has neither.
void WriteOutputValues(const Tensor& tensor, const StepContext& context, JsonWriter& out);
void WriteOutput(const Tensor& tensor, const StepContext& context, JsonWriter& out);

}  // namespace podsim
