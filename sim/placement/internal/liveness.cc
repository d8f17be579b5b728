// A simple form of TensorFlow's deadness analysis. A node's condition is a set of terms that must
// all hold for it to run. Taking an output of a Switch adds a term, and a node needs the terms of
// all its inputs. A Merge needs only one input, so it keeps the terms that they have in common.
#include "podsim/sim/placement/internal/liveness.h"

#include <algorithm>
#include <compare>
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

// The predicate, which is an output of a node, makes a Switch take this branch.
struct Term {
  // In place of a branch: a turn of the loop numbered `node`, and a Merge of the conditions
  // numbered `node` and `output` that does not simplify.
  static constexpr int kInFrame = -1;
  static constexpr int kMerged = -2;

  int node = 0;
  int output = 0;
  int branch = 0;

  auto operator<=>(const Term&) const = default;
};

using Terms = std::set<Term>;
// The number of the condition with no terms.
constexpr int kAlways = 0;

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
      frame = result_.frames[producer];
      if (graph_.op(producer).ends_with("Exit")) frame = frames_[frame].parent;
      if (op != "Merge" || input.output != Graph::kControl) inputs.push_back(ConditionOf(input));
    }
    int condition = inputs.empty() ? kAlways : inputs[0];
    for (const int other : inputs)
      condition = op == "Merge" ? Either(condition, other) : Both(condition, other);
    if (op == "Enter") {
      const auto [entry, is_new] = frame_numbers_.try_emplace(
          NodeAttrs(graph_, node).Text("frame_name").value_or(""), frames_.size());
      if (is_new) frames_.push_back({frame, condition});
      frame = entry->second;
      result_.frame_count = static_cast<int>(frames_.size()) - 1;
      condition = With(condition, {.node = frame, .branch = Term::kInFrame});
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

  int With(int condition, const Term& term) {
    Terms terms = *terms_[condition];
    terms.insert(term);
    return Intern(std::move(terms));
  }

  int ConditionOf(Graph::Input input) {
    const int producer = checked_.producer(input);
    const int own = result_.conditions[producer];
    const bool is_branch = IsSwitchOp(graph_.op(producer)) && input.output != Graph::kControl &&
                           graph_.inputs(producer).size() >= 2;
    if (!is_branch) return own;
    const Graph::Input predicate = graph_.inputs(producer)[1];
    return With(
        own,
        {.node = checked_.producer(predicate), .output = predicate.output, .branch = input.output});
  }

  int Both(int a, int b) {
    if (a == b || b == kAlways) return a;
    if (a == kAlways) return b;
    Terms terms = *terms_[a];
    terms.insert(terms_[b]->begin(), terms_[b]->end());
    return Intern(std::move(terms));
  }

  int Either(int a, int b) {
    const int common = Intern(Common(*terms_[a], *terms_[b]));
    if (common == a || common == b) return common;
    std::vector<Term> rest;
    std::set_symmetric_difference(terms_[a]->begin(), terms_[a]->end(), terms_[b]->begin(),
                                  terms_[b]->end(), std::back_inserter(rest));
    // The two branches of one predicate cover every case.
    const bool are_opposite = rest.size() == 2 && rest[0].node == rest[1].node &&
                              rest[0].output == rest[1].output && rest[0].branch == 0 &&
                              rest[1].branch == 1;
    if (are_opposite) return common;
    return With(common,
                {.node = std::min(a, b), .output = std::max(a, b), .branch = Term::kMerged});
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
