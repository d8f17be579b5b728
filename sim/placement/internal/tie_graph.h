// Shortest chains of ties between nodes, and their wording.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "podsim/sim/placement/internal/colocation.h"

namespace podsim {

class TieGraph {
 public:
  struct Chain {
    int from = Graph::kNone;
    // kNone if the search found nothing.
    int to = Graph::kNone;
    std::vector<Tie> ties;
  };

  TieGraph(const Graph& graph, const std::vector<Tie>& ties);

  // The shortest chain from any of `starts` to a node that is wanted. Nodes are offered nearest
  // first, and each at most once.
  Chain Search(const std::vector<int>& starts, const std::function<bool(int)>& is_wanted) const;
  // Nearest first.
  std::vector<int> Reachable(int start) const;

  std::string Describe(const Tie& tie) const;
  // An indented line for each tie, with the middle of a long chain left out.
  std::string Describe(const Chain& chain) const;

 private:
  const Graph& graph_;
  const std::vector<Tie>& ties_;
  // Each node's ties are a list through `next_`, where entries 2t and 2t + 1 are the ends of tie t.
  std::vector<int> first_;
  std::vector<int> next_;
};

}  // namespace podsim
