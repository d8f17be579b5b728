#pragma once

// A device has up to four numbers. Its index in the topology is a plain int, as the engine and the
// topology take it. The other three have types of their own, so that none passes for an index.

#include <vector>

namespace podsim {

// What users write.
enum class DeviceId : int {};
// Its place among a module's replicas and partitions.
enum class ModulePosition : int {};
// Its place among the devices of one launch, or of one group in order of index.
enum class Rank : int {};

// For users and for messages.
inline int ToInt(DeviceId id) { return static_cast<int>(id); }
inline int ToInt(ModulePosition position) { return static_cast<int>(position); }

inline Rank RankAfter(Rank rank) { return Rank{static_cast<int>(rank) + 1}; }

// A vector that only a Rank indexes.
template <typename T>
class ByRank : public std::vector<T> {
 public:
  using std::vector<T>::vector;

  T& operator[](Rank rank) { return this->data()[static_cast<int>(rank)]; }
  const T& operator[](Rank rank) const { return this->data()[static_cast<int>(rank)]; }
  // The one after the last.
  Rank end_rank() const { return Rank{static_cast<int>(this->size())}; }
};

}  // namespace podsim
