#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"

#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/code/program_code.h"
#include "podsim/sim/runtime/simulation/device_numbers.h"

namespace podsim {

// Each device's value slots. An empty slot is shape-only.
class ValueStore {
 public:
  ValueStore(size_t devices, int slots) : slots_(slots), values_(devices) {}

  // Null for an empty slot, and for kNoSlot.
  const Tensor* Find(Rank rank, int slot) const;
  // Refuses values past the limit on real memory.
  absl::Status Set(Rank rank, int slot, const Tensor* value);
  void Clear(Rank rank);
  absl::Status Evaluate(Rank rank, const ProgramCode::ValueStep& step);

 private:
  int slots_;
  // A device's slots are made when it first sets one.
  ByRank<std::vector<std::optional<Tensor>>> values_;
  int64_t bytes_ = 0;
};

}  // namespace podsim
