#pragma once

#include <vector>

namespace podsim {

// A device's place among those of one launch. It is neither its index nor its id.
enum class Rank : int {};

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
