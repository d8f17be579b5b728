#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/code/program_code.h"

namespace podsim {

// Each device's value slots. An empty slot is shape-only.
class ValueStore {
 public:
  ValueStore(size_t devices, int slots) : devices_(devices), slots_(slots) {}

  // Null for an empty slot, and for kNoSlot.
  const Tensor* Find(int rank, int slot) const;
  // Refuses values past the limit on real memory.
  absl::Status Set(int rank, int slot, const Tensor* value);
  void Clear(int rank);
  absl::Status Evaluate(int rank, const ProgramCode::ValueStep& step);

 private:
  size_t devices_;
  int slots_;
  // By rank. A device's slots are made when it first sets one.
  std::vector<std::vector<std::optional<Tensor>>> values_{devices_};
  int64_t bytes_ = 0;
};

}  // namespace podsim
