#include "podsim/sim/placement/internal/contraction_graph.h"

#include <algorithm>
#include <utility>

#include "podsim/sim/base/support/check.h"

namespace podsim {

bool ContractionGraph::Neighbours::Add(int node) {
  const auto [entry, is_new] = positions.emplace(node, items.size());
  if (!is_new) return false;
  items.push_back(node);
  return true;
}

void ContractionGraph::Neighbours::Erase(int node) {
  const auto entry = positions.extract(node);
  if (!entry) return;
  items[entry.mapped()] = items.back();
  items.pop_back();
  if (entry.mapped() < std::ssize(items)) positions[items[entry.mapped()]] = entry.mapped();
}

ContractionGraph::ContractionGraph(int nodes) : nodes_(nodes) {
  for (int node = 0; node < nodes; ++node) nodes_[node].rank = node;
}

std::vector<int> ContractionGraph::Reach(int start, int bound, bool backwards) {
  std::vector<int> reached = {start};
  ++searches_;
  nodes_[start].search = searches_;
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const int next : backwards ? predecessors(reached[i]) : successors(reached[i])) {
      ++work_;
      Node& node = nodes_[next];
      if (node.rank == bound) return {};
      const bool is_within_bound = backwards ? node.rank > bound : node.rank < bound;
      if (!is_within_bound || node.search == searches_) continue;
      node.search = searches_;
      reached.push_back(next);
    }
  }
  std::sort(reached.begin(), reached.end(),
            [&](int a, int b) { return nodes_[a].rank < nodes_[b].rank; });
  return reached;
}

// An edge that goes against the order needs a repair, but only between the ranks of its ends.
// There, what leads to `from` must come before what follows `to`, so the two sets trade ranks among
// themselves, each keeping its own order.
bool ContractionGraph::Insert(int from, int to) {
  if (from == to) return false;
  if (nodes_[from].rank > nodes_[to].rank) {
    const std::vector<int> after = Reach(to, nodes_[from].rank, /*backwards=*/false);
    if (after.empty()) return false;
    std::vector<int> moved = Reach(from, nodes_[to].rank, /*backwards=*/true);
    // No path leads from `to` to `from`, in either direction of search.
    PODSIM_CHECK(!moved.empty());
    moved.insert(moved.end(), after.begin(), after.end());
    std::vector<int> ranks;
    for (const int node : moved) ranks.push_back(nodes_[node].rank);
    std::sort(ranks.begin(), ranks.end());
    for (size_t i = 0; i < moved.size(); ++i) nodes_[moved[i]].rank = ranks[i];
  }
  PODSIM_CHECK(nodes_[from].rank < nodes_[to].rank);
  const bool is_new = nodes_[from].out.Add(to);
  if (is_new) nodes_[to].in.Add(from);
  return true;
}

void ContractionGraph::InsertWithoutCycle(int from, int to) {
  const bool is_inserted = Insert(from, to);
  PODSIM_CHECK(is_inserted);
}

std::optional<int> ContractionGraph::Contract(int from, int to) {
  PODSIM_CHECK(nodes_[from].rank < nodes_[to].rank);
  nodes_[from].out.Erase(to);
  nodes_[to].in.Erase(from);
  const bool has_other_path = Reach(from, nodes_[to].rank, /*backwards=*/false).empty();
  if (has_other_path) {
    InsertWithoutCycle(from, to);
    return std::nullopt;
  }
  // The end with fewer edges hands them over to the other.
  const auto degree = [&](int node) { return predecessors(node).size() + successors(node).size(); };
  const int kept = degree(to) > degree(from) ? to : from;
  const int gone = kept == to ? from : to;
  const Neighbours out = std::exchange(nodes_[gone].out, {});
  const Neighbours in = std::exchange(nodes_[gone].in, {});
  for (const int next : out.items) nodes_[next].in.Erase(gone);
  for (const int previous : in.items) nodes_[previous].out.Erase(gone);
  for (const int next : out.items) InsertWithoutCycle(kept, next);
  for (const int previous : in.items) InsertWithoutCycle(previous, kept);
  return kept;
}

std::vector<int> ContractionGraph::PostOrder() const {
  std::vector<int> order(nodes_.size());
  for (int node = 0; node < std::ssize(nodes_); ++node)
    order[nodes_.size() - 1 - nodes_[node].rank] = node;
  return order;
}

}  // namespace podsim
