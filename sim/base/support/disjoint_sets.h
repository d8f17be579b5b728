#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace podsim {

// Union-find over 0..count-1, without recursion.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parent_(count) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  // Each member on the way is pointed at its grandparent, which halves the path.
  int Find(int member) {
    while (parent_[member] != member) {
      const int grandparent = parent_[parent_[member]];
      parent_[member] = grandparent;
      member = grandparent;
    }
    return member;
  }

  // Returns the root of the joined set: its smallest member.
  int Join(int a, int b) {
    const int root_of_a = Find(a);
    const int root_of_b = Find(b);
    const int root = std::min(root_of_a, root_of_b);
    parent_[std::max(root_of_a, root_of_b)] = root;
    return root;
  }

 private:
  std::vector<int> parent_;
};

}  // namespace podsim
