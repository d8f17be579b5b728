#include "podsim/sim/placement/internal/tie_graph.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

// Tie t has the ends 2t and 2t + 1. Each node has a linked list of its ends, in the order of the
// ties.
TieGraph::TieGraph(const Graph& graph, const std::vector<Tie>& ties)
    : graph_(graph), ties_(ties), first_(graph.size(), -1), next_(2 * ties.size()) {
  for (int end = static_cast<int>(next_.size()) - 1; end >= 0; --end) {
    const Tie& tie = ties[end / 2];
    const int node = end % 2 == 0 ? tie.node : tie.other;
    next_[end] = first_[node];
    first_[node] = end;
  }
}

// Breadth first, so the chain is a shortest one.
TieGraph::Chain TieGraph::Search(const std::vector<int>& starts,
                                 const std::function<bool(int)>& is_wanted) const {
  constexpr int kStart = -1;
  absl::flat_hash_map<int, int> reached_by;
  std::vector<int> queue;
  const auto reach = [&](int node, int tie) {
    const auto [entry, is_new] = reached_by.emplace(node, tie);
    if (is_new) queue.push_back(node);
  };
  const auto across = [&](int tie, int node) {
    PODSIM_CHECK(node == ties_[tie].node || node == ties_[tie].other);
    return node == ties_[tie].node ? ties_[tie].other : ties_[tie].node;
  };
  for (const int start : starts) reach(start, kStart);
  // NOLINTNEXTLINE(modernize-loop-convert): the queue grows.
  for (size_t next = 0; next < queue.size(); ++next) {
    const int node = queue[next];
    if (is_wanted(node)) {
      Chain chain{node, node, {}};
      for (int tie = reached_by[node]; tie != kStart; tie = reached_by[chain.from]) {
        chain.ties.push_back(ties_[tie]);
        chain.from = across(tie, chain.from);
      }
      std::reverse(chain.ties.begin(), chain.ties.end());
      return chain;
    }
    for (int end = first_[node]; end >= 0; end = next_[end]) reach(across(end / 2, node), end / 2);
  }
  return {};
}

std::vector<int> TieGraph::Reachable(int start) const {
  std::vector<int> nodes;
  Search({start}, [&](int node) {
    nodes.push_back(node);
    return false;
  });
  return nodes;
}

std::string TieGraph::Describe(const Tie& tie) const {
  const std::string node = Quoted(graph_.name(tie.node));
  const std::string other = Quoted(graph_.name(tie.other));
  const auto takes = [&](const char* what) {
    return Cat(node, " takes the ", what, " ", other, " as input ", tie.detail);
  };
  switch (tie.kind) {
    case Tie::Kind::kResource:
      return takes("resource");
    case Tie::Kind::kRef:
      return takes("ref");
    case Tie::Kind::kDataset:
      return takes("dataset");
    case Tie::Kind::kLabel:
      break;
  }
  if (tie.detail == graph_.label_of(tie.other)) return Cat(node, " is colocated with ", other);
  if (tie.detail == graph_.label_of(tie.node)) return Cat(other, " is colocated with ", node);
  return Cat(node, " and ", other, " are both colocated with ", Quoted(graph_.label(tie.detail)));
}

std::string TieGraph::Describe(const Chain& chain) const {
  constexpr size_t kShownAtEachEnd = 5;
  std::string text;
  const size_t count = chain.ties.size();
  for (size_t i = 0; i < count; ++i) {
    if (i == kShownAtEachEnd && count > (2 * kShownAtEachEnd) + 1) {
      Append(text, "\n  ... ", count - (2 * kShownAtEachEnd), " more ties ...");
      i = count - kShownAtEachEnd;
    }
    Append(text, "\n  ", Describe(chain.ties[i]));
  }
  return text;
}

}  // namespace podsim
