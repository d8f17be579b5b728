#include "podsim/sim/placement/internal/liveness.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/placement/passes/op_traits.h"

namespace podsim {
namespace {

// All that must hold. A term is a tensor's producer and output, and the Switch output that it
// picks.
using Terms = std::set<std::array<int, 3>>;
// In place of the last: terms that stand for a loop's turn, and for a Merge that does not simplify.
constexpr int kInFrame = -1;
constexpr int kMerged = -2;

Terms Common(const Terms& a, const Terms& b) {
  Terms common;
  std::set_intersection(a.begin(), a.end(), b.begin(), b.end(),
                        std::inserter(common, common.end()));
  return common;
}

class Analysis {
 public:
  Analysis(const CheckedGraph& checked, Liveness& result)
      : checked_(checked), graph_(checked.graph()), result_(result) {
    Intern({});
  }

  void Visit(int node) {
    std::string_view op = graph_.op(node);
    Consume(op, "Ref");
    std::vector<int> inputs;
    int& frame = result_.frames[node];
    for (const Graph::Input input : graph_.inputs(node)) {
      if (checked_.IsBackEdge(node, input)) continue;
      const int producer = checked_.producer(input);
      frame = graph_.op(producer).ends_with("Exit") ? frames_[result_.frames[producer]].parent
                                                    : result_.frames[producer];
      if (op != "Merge" || input.output != Graph::kControl) inputs.push_back(ConditionOf(input));
    }
    int condition = inputs.empty() ? 0 : inputs[0];
    for (const int other : inputs)
      condition = op == "Merge" ? Either(condition, other) : Both(condition, other);
    if (op == "Enter") {
      const auto [entry, is_new] = frame_numbers_.try_emplace(
          NodeAttrs(graph_, node).Text("frame_name").value_or(""), frames_.size());
      if (is_new) frames_.push_back({frame, condition});
      frame = entry->second;
      result_.frame_count = static_cast<int>(frames_.size()) - 1;
      condition = With(condition, {frame, 0, kInFrame});
    }
    result_.conditions[node] = op == "Exit" ? frames_[frame].entered_if : condition;
  }

 private:
  struct Frame {
    int parent = 0;
    int entered_if = 0;
  };

  int Intern(Terms terms) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(terms), terms_.size());
    if (is_new) terms_.push_back(&entry->first);
    return entry->second;
  }

  int With(int condition, const std::array<int, 3>& term) {
    Terms terms = *terms_[condition];
    terms.insert(term);
    return Intern(std::move(terms));
  }

  int ConditionOf(Graph::Input input) {
    const int producer = checked_.producer(input);
    const int own = result_.conditions[producer];
    if (!IsSwitchOp(graph_.op(producer)) || input.output == Graph::kControl ||
        graph_.inputs(producer).size() < 2)
      return own;
    const Graph::Input choice = graph_.inputs(producer)[1];
    return With(own, {checked_.producer(choice), choice.output, input.output});
  }

  int Both(int a, int b) {
    if (a == b || a == 0 || b == 0) return std::max(a, b);
    Terms terms = *terms_[a];
    terms.insert(terms_[b]->begin(), terms_[b]->end());
    return Intern(std::move(terms));
  }

  int Either(int a, int b) {
    const int common = Intern(Common(*terms_[a], *terms_[b]));
    if (common == a || common == b) return common;
    std::vector<std::array<int, 3>> rest;
    std::set_symmetric_difference(terms_[a]->begin(), terms_[a]->end(), terms_[b]->begin(),
                                  terms_[b]->end(), std::back_inserter(rest));
    const bool are_opposite =
        rest.size() == 2 && rest[0] == std::array{rest[1][0], rest[1][1], 0} && rest[1][2] == 1;
    return are_opposite ? common : With(common, {std::min(a, b), std::max(a, b), kMerged});
  }

  const CheckedGraph& checked_;
  const Graph& graph_;
  Liveness& result_;
  std::map<Terms, int> numbers_;
  std::vector<const Terms*> terms_;
  std::map<std::string, int> frame_numbers_;
  std::vector<Frame> frames_ = {{}};
};

}  // namespace

Liveness::Liveness(const CheckedGraph& checked)
    : conditions(checked.graph().size()), frames(checked.graph().size()) {
  Analysis analysis(checked, *this);
  for (const int node : checked.order()) analysis.Visit(node);
}

}  // namespace podsim
