// One device's side of a collective, and whether the sides agree.
#pragma once

#include <optional>

#include "podsim/sim/runtime/collectives/collective_runner.h"
#include "podsim/sim/runtime/simulation/waiter.h"

namespace podsim {

struct CollectiveCall {
  CollectiveSpec spec;
  std::optional<Tensor> input;
  // The size as nccl-tests gives it. 0 is that of the input.
  int64_t bytes = 0;

  int64_t BytesAmong(int64_t members) const;
  // Such as "all_reduce(max) of f32[1024]".
  std::string ToString() const;
};

struct Arrival : Caller {
  const Group* group = nullptr;
  // It lives until the call ends.
  const CollectiveCall* call = nullptr;
};

// Blames those outside the largest set that agrees, or everyone on a tie.
absl::Status CheckAgreement(const Engine& engine, const std::vector<Arrival>& arrivals,
                            int channel);

}  // namespace podsim
