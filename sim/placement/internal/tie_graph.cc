#include "podsim/sim/placement/internal/tie_graph.h"

#include <algorithm>

#include "podsim/sim/base/support/text.h"

namespace podsim {

TieGraph::TieGraph(const Graph& graph, const std::vector<Tie>& ties)
    : graph_(graph), ties_(ties), first_(graph.size(), -1), next_(2 * ties.size()) {
  for (int end = static_cast<int>(next_.size()) - 1; end >= 0; --end) {
    const Tie& tie = ties[end / 2];
    next_[end] = std::exchange(first_[end % 2 == 0 ? tie.node : tie.other], end);
  }
}

TieGraph::Chain TieGraph::Search(const std::vector<int>& starts,
                                 const std::function<bool(int)>& is_wanted) const {
  constexpr int kStart = -1;
  absl::flat_hash_map<int, int> reached_by;
  std::vector<int> queue;
  const auto reach = [&](int node, int tie) {
    if (reached_by.emplace(node, tie).second) queue.push_back(node);
  };
  const auto across = [&](int tie, int node) { return ties_[tie].node + ties_[tie].other - node; };
  for (const int start : starts) reach(start, kStart);
  for (size_t done = 0; done < queue.size();) {
    const int node = queue[done++];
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
  if (tie.kind != Tie::Kind::kLabel) {
    constexpr std::array kWhat = {"resource", "ref", "dataset"};
    return Cat(node, " takes the ", kWhat.at(static_cast<size_t>(tie.kind)), " ", other,
               " as input ", tie.detail);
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
