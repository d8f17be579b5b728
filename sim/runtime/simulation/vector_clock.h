#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace podsim {

// For each stream, how many of its ops are known to have ended. Immutable and shared, so that
// passing one on costs nothing.
class VectorClock {
 public:
  bool Knows(int stream, int64_t op) const;
  VectorClock Joined(const VectorClock& other) const;
  VectorClock With(int stream, int64_t op) const;
  bool IsSame(const VectorClock& other) const { return counts_ == other.counts_; }

  // Of many, at the cost of one pass over each distinct clock.
  static VectorClock JoinAll(const std::vector<VectorClock>& clocks,
                             std::vector<std::pair<int, int64_t>> more);

 private:
  using Counts = std::vector<std::pair<int, int64_t>>;

  static VectorClock FromSorted(Counts counts);

  // Sorted by stream. Null knows nothing.
  std::shared_ptr<const Counts> counts_;
};

}  // namespace podsim
