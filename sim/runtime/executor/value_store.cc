#include "podsim/sim/runtime/executor/value_store.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/elements.h"

namespace podsim {

const Tensor* ValueStore::Find(Rank rank, int slot) const {
  if (slot == instr::kNoSlot || values_[rank].empty()) return nullptr;
  const std::optional<Tensor>& value = values_[rank][slot];
  return value ? &*value : nullptr;
}

absl::Status ValueStore::Set(Rank rank, int slot, const Tensor* value) {
  if (slot == instr::kNoSlot) return absl::OkStatus();
  values_[rank].resize(slots_);
  std::optional<Tensor>& held = values_[rank][slot];
  if (held) bytes_ -= std::ssize(held->bytes());
  held.reset();
  if (value == nullptr || !value->has_values()) return absl::OkStatus();
  held = *value;
  bytes_ += std::ssize(held->bytes());
  if (bytes_ <= limits::kValueBytes) return absl::OkStatus();
  return Refuse(Reason::kLimitExceeded, "the live values of all devices pass the limit of ",
                FormatBytes(limits::kValueBytes),
                " of real memory\n  Leave out the values: a shape alone can have any size.");
}

void ValueStore::Clear(Rank rank) {
  for (const std::optional<Tensor>& held : values_[rank]) {
    if (held) bytes_ -= std::ssize(held->bytes());
  }
  values_[rank].clear();
}

absl::Status ValueStore::Evaluate(Rank rank, const ProgramCode::ValueStep& step) {
  Tensors values;
  values.reserve(step.inputs.size());
  for (const int slot : step.inputs) {
    const Tensor* value = Find(rank, slot);
    values.push_back(value == nullptr ? Tensor() : *value);
  }
  for (const int slot : step.released) PODSIM_RETURN_IF_ERROR(Set(rank, slot, nullptr));
  if (step.apply && AllHaveValues(values)) {
    PODSIM_ASSIGN_OR_RETURN(values, CallKernel([&] { return step.apply(values); }));
  } else if (step.apply) {
    values = Tensors(step.outputs.size());
  }
  PODSIM_CHECK(values.size() == step.outputs.size());
  for (size_t i = 0; i < values.size(); ++i)
    PODSIM_RETURN_IF_ERROR(Set(rank, step.outputs[i], &values[i]));
  return absl::OkStatus();
}

}  // namespace podsim
