#include "podsim/sim/scenario/steps/step_tensors.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/model/json/model_json.h"
#include "podsim/sim/scenario/scenario.h"

namespace podsim {

absl::StatusOr<Tensor> Materialize(const TensorLiteral& literal, const StepContext& context,
                                   uint64_t seed) {
  const auto* lent = std::get_if<TensorLiteral::Lent>(&literal.values);
  const bool is_there =
      lent != nullptr && context.arrays != nullptr && lent->number < context.arrays->inputs.size();
  if (is_there) return context.arrays->inputs[lent->number];
  return literal.Materialize(seed);
}

absl::StatusOr<std::vector<Tensor>> MaterializeAll(
    const std::vector<const TensorLiteral*>& literals, const StepContext& context,
    const std::function<std::string(size_t)>& name) {
  int64_t bytes = 0;
  for (const TensorLiteral* literal : literals) bytes = SaturatingAdd(bytes, literal->ValueBytes());
  if (bytes > limits::kValueBytes) {
    return Refuse(Reason::kLimitExceeded, "the inputs' values pass the limit of ",
                  FormatBytes(limits::kValueBytes),
                  " of real memory\n  Leave out the values: a shape alone can have any size.");
  }
  std::vector<Tensor> tensors;
  for (const TensorLiteral* literal : literals) {
    const absl::StatusOr<Tensor> tensor =
        Materialize(*literal, context, Mix(context.seed, tensors.size()));
    if (!tensor.ok()) return WithContext(name(tensors.size()), tensor.status());
    tensors.push_back(*tensor);
  }
  return tensors;
}

absl::Status CheckValueCount(const std::vector<std::optional<Tensor>>& tensors,
                             const StepContext& context) {
  int64_t count = 0;
  for (const std::optional<Tensor>& tensor : tensors) {
    if (tensor && tensor->has_values()) count = SaturatingAdd(count, tensor->element_count());
  }
  if (count <= limits::kAnswerValues || context.arrays != nullptr) return absl::OkStatus();
  return Refuse(Reason::kLimitExceeded, "the answer would hold ", count,
                " values, past the limit of ", limits::kAnswerValues,
                "\n  Leave out the values: a shape alone can have any size.");
}

void WriteOutputValues(const Tensor& tensor, const StepContext& context, JsonWriter& out) {
  if (context.arrays == nullptr || !tensor.has_values()) {
    WriteValues(tensor, out);
    return;
  }
  out.Member("array", context.arrays->outputs.size());
  context.arrays->outputs.push_back(tensor);
}

void WriteOutput(const Tensor& tensor, const StepContext& context, JsonWriter& out) {
  out.BeginObject().Member("dtype", NameOf(tensor.dtype())).Member("shape", tensor.shape());
  WriteOutputValues(tensor, context, out);
  out.EndObject();
}

}  // namespace podsim
