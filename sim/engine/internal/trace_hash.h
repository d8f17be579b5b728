#pragma once

#include <cstdint>

#include "podsim/sim/base/support/random.h"
#include "podsim/sim/engine/core/picos.h"

namespace podsim {

// A digest of when each op started and ended. It is linear in time, so that periods which are
// skipped can be added in closed form, and give the digest that running them would.
struct TraceHash {
  uint64_t weights = 0;
  uint64_t moments = 0;

  void Add(uint64_t identity, Picos time) {
    const uint64_t weight = Mix(identity, uint64_t{0}) | 1;
    weights += weight;
    moments += weight * static_cast<uint64_t>(time);
  }

  // Adds what came after `earlier` again, `times` times, each a `period` later than the last.
  void Repeat(const TraceHash& earlier, uint64_t times, uint64_t period) {
    const uint64_t added = weights - earlier.weights;
    const uint64_t shifts = times % 2 == 0 ? times / 2 * (times + 1) : (times + 1) / 2 * times;
    moments += (times * (moments - earlier.moments)) + (shifts * period * added);
    weights += times * added;
  }

  uint64_t value() const { return Mix(Mix(uint64_t{0}, weights), moments); }
};

}  // namespace podsim
