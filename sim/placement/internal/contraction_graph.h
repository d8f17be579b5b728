#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace podsim {

// A graph without cycles, whose edges can be contracted where that makes none. It keeps a
// topological order up to date by Pearce and Kelly's method. Which clusters form depends on that
// order and on the order of edges, so both change just as they do in TensorFlow.
class ContractionGraph {
 public:
  explicit ContractionGraph(int nodes);

  // False, with nothing changed, if it would close a cycle.
  bool Insert(int from, int to);
  // The node that stands for both. Empty if another path joins them.
  std::optional<int> Contract(int from, int to);

  const std::vector<int>& successors(int node) const { return nodes_[node].out.items; }
  const std::vector<int>& predecessors(int node) const { return nodes_[node].in.items; }
  // Every node, those that were contracted away too, the last in the order first.
  std::vector<int> PostOrder() const;
  // Edges looked at so far.
  int64_t work() const { return work_; }

 private:
  // The last item takes the place of one that is erased.
  struct Neighbours {
    bool Add(int node);
    void Erase(int node);

    std::vector<int> items;
    absl::flat_hash_map<int, int> positions;
  };
  struct Node {
    Neighbours in;
    Neighbours out;
    int rank = 0;
    int64_t search = 0;
  };

  // What `start` reaches among the ranks up to `bound`, or backwards down to it, sorted by rank.
  // Empty if it reaches the bound itself.
  std::vector<int> Reach(int start, int bound, bool backwards);

  // For an edge that is known to close no cycle.
  void InsertWithoutCycle(int from, int to);

  std::vector<Node> nodes_;
  int64_t searches_ = 0;
  int64_t work_ = 0;
};

}  // namespace podsim
