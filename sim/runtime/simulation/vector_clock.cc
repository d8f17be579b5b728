#include "podsim/sim/runtime/simulation/vector_clock.h"

#include <algorithm>
#include <set>

namespace podsim {

// Of a stream's several counts, the last is the highest.
VectorClock VectorClock::FromSorted(Counts counts) {
  const auto same_stream = [](const auto& a, const auto& b) { return a.first == b.first; };
  counts.erase(counts.begin(), std::unique(counts.rbegin(), counts.rend(), same_stream).base());
  VectorClock clock;
  clock.counts_ = std::make_shared<const Counts>(std::move(counts));
  return clock;
}

bool VectorClock::Knows(int stream, int64_t op) const {
  if (counts_ == nullptr) return op == 0;
  const auto found = std::lower_bound(counts_->begin(), counts_->end(), std::pair(stream, op));
  return op == 0 || (found != counts_->end() && found->first == stream);
}

VectorClock VectorClock::Joined(const VectorClock& other) const {
  if (counts_ == nullptr || other.counts_ == nullptr || IsSame(other))
    return counts_ == nullptr ? other : *this;
  Counts merged(counts_->size() + other.counts_->size());
  std::merge(counts_->begin(), counts_->end(), other.counts_->begin(), other.counts_->end(),
             merged.begin());
  VectorClock joined = FromSorted(std::move(merged));
  // Sharing an old clock lets later joins end at once.
  if (*joined.counts_ == *other.counts_) return other;
  return *joined.counts_ == *counts_ ? *this : joined;
}

VectorClock VectorClock::With(int stream, int64_t op) const {
  return Knows(stream, op) ? *this : Joined(FromSorted({{stream, op}}));
}

VectorClock VectorClock::JoinAll(const std::vector<VectorClock>& clocks, Counts more) {
  std::sort(more.begin(), more.end());
  VectorClock all = FromSorted(std::move(more));
  std::set<const Counts*> seen;
  for (const VectorClock& clock : clocks) {
    if (seen.insert(clock.counts_.get()).second) all = all.Joined(clock);
  }
  return all;
}

}  // namespace podsim
