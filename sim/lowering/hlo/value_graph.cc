#include "podsim/sim/lowering/hlo/value_graph.h"

#include <vector>

#include "absl/container/flat_hash_set.h"

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

constexpr size_t kMostValuesSearched = 1024;

// Breadth first. `neighbours_of` gives the values that are one step on.
template <typename Neighbours>
std::vector<int> SearchValues(int start, const Neighbours& neighbours_of) {
  std::vector<int> found = {start};
  absl::flat_hash_set<int> seen = {start};
  for (size_t next = 0; next < found.size(); ++next) {
    for (const int neighbour : neighbours_of(found[next])) {
      if (seen.insert(neighbour).second) found.push_back(neighbour);
    }
    if (found.size() > kMostValuesSearched) return {};
  }
  return found;
}

}  // namespace

ValueGraph::ValueGraph(const Dataflow& flow) : entries_(flow.values.size()) {
  ForEachNode(flow.main, [&](const FlowNode& node) { Add(node); });
  for (const int result : flow.main.results) entries_[result].is_result = true;
}

void ValueGraph::Add(const FlowNode& node) {
  if (node.kind == FlowNode::Kind::kLoop) {
    Carry(node.inputs, node.outputs);
    Carry(node.regions[1].results, node.outputs);
  } else if (node.kind == FlowNode::Kind::kBranch) {
    for (const FlowRegion& region : node.regions) Carry(region.results, node.outputs);
  } else if (node.kind != FlowNode::Kind::kFusion && node.kind != FlowNode::Kind::kWait) {
    for (const int input : node.inputs) entries_[input].users.push_back(&node);
    for (const int output : node.outputs) entries_[output].maker = &node;
  }
}

void ValueGraph::Carry(const std::vector<int>& from, const std::vector<int>& to) {
  PODSIM_CHECK(from.size() == to.size());
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == to[i]) continue;
    entries_[from[i]].carried_to.push_back(to[i]);
    entries_[to[i]].carried_from.push_back(from[i]);
  }
}

int ValueGraph::Origin(int value, OpTest passes) const {
  for (size_t step = 0; step < kMostValuesSearched; ++step) {
    const FlowNode* op = maker(value);
    if (carried_from(value).size() == 1) {
      value = carried_from(value)[0];
    } else if (op != nullptr && !op->inputs.empty() && passes(*op)) {
      value = op->inputs[0];
    } else {
      break;
    }
  }
  return value;
}

std::vector<int> ValueGraph::Upstream(int value, OpTest passes) const {
  return SearchValues(value, [&](int own) {
    const FlowNode* op = maker(own);
    return op != nullptr && passes(*op) ? op->inputs : carried_from(own);
  });
}

std::vector<int> ValueGraph::Downstream(int value, OpTest passes) const {
  return SearchValues(value, [&](int own) {
    std::vector<int> next = carried_to(own);
    for (const FlowNode* user : users(own)) {
      if (passes(*user)) next.insert(next.end(), user->outputs.begin(), user->outputs.end());
    }
    return next;
  });
}

}  // namespace podsim
