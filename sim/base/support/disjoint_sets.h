#pragma once

#include <numeric>
#include <vector>

namespace podsim {

// Union-find over 0..count-1, without recursion.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parent_(count) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  int Find(int member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }

  // Returns the root of the joined set: its smallest member.
  int Join(int a, int b) {
    a = Find(a);
    b = Find(b);
    return a < b ? parent_[b] = a : parent_[a] = b;
  }

 private:
  std::vector<int> parent_;
};

}  // namespace podsim
