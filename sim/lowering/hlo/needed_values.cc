// Two passes. The first goes forward, and notes for each array whether it can have values and which
// arrays it is made from. The second goes back from what is wanted, along those edges.

#include "podsim/sim/lowering/hlo/needed_values.h"

#include <algorithm>
#include <set>
#include <utility>

#include "podsim/sim/lowering/hlo/primitives.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;

class Analysis {
 public:
  Analysis(const Dataflow& flow, const ValueNeeds& needs, const HloOptions& options)
      : flow_(flow),
        needs_(needs),
        options_(options),
        is_known_(flow.values.size()),
        sources_(flow.values.size()) {
    is_known_[Dataflow::kPosition] = true;
    for (const int value : needs.given) is_known_[value] = true;
    Walk(flow.main);
    if (needs.wants_results)
      wanted_.insert(wanted_.end(), flow.main.results.begin(), flow.main.results.end());
  }

  std::vector<bool> Needed() && {
    std::vector<bool> is_needed(is_known_.size());
    bool messages_are_needed = false;
    while (!wanted_.empty()) {
      const int value = wanted_.back();
      wanted_.pop_back();
      if (!is_known_[value] || is_needed[value]) continue;
      is_needed[value] = true;
      wanted_.insert(wanted_.end(), sources_[value].begin(), sources_[value].end());
      // Any send may be the one that a recv meets.
      if (received_.contains(value) && !messages_are_needed) {
        messages_are_needed = true;
        wanted_.insert(wanted_.end(), sent_.begin(), sent_.end());
      }
    }
    return is_needed;
  }

 private:
  void Walk(const FlowRegion& region) {
    for (const FlowNode& node : region.nodes) {
      switch (node.kind) {
        case Kind::kOp:
          if (node.primitive.apply) Derive(node);
          break;
        case Kind::kFusion:
          Walk(node.regions[0]);
          break;
        case Kind::kCollective:
          if (node.exchange->pack) Derive(node);
          break;
        case Kind::kSend:
          sent_.push_back(node.inputs[0]);
          break;
        case Kind::kReceive:
          if (!CanHoldValues(flow_, node)) break;
          Derive(node);
          received_.insert(node.outputs[0]);
          break;
        case Kind::kWait:
          break;
        case Kind::kLoop:
          WalkLoop(node);
          break;
        case Kind::kBranch:
          WalkBranch(node);
          break;
      }
    }
  }

  void Derive(const FlowNode& node) {
    const bool has_inputs = std::all_of(node.inputs.begin(), node.inputs.end(),
                                        [&](int input) { return is_known_[input]; });
    for (const int output : node.outputs) {
      is_known_[output] = has_inputs && flow_.type(output).element_count() <= needs_.most_elements;
      sources_[output] = node.inputs;
    }
  }

  void WalkLoop(const FlowNode& node) {
    const bool is_given = UserChoice(node, options_).has_value();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      is_known_[node.outputs[i]] = is_known_[node.inputs[i]] && !is_given;
      sources_[node.outputs[i]] = {node.inputs[i], node.regions[1].results[i]};
    }
    if (!is_given && !node.trip_count) {
      Walk(node.regions[0]);
      wanted_.push_back(node.regions[0].results[0]);
    }
    Walk(node.regions[1]);
  }

  void WalkBranch(const FlowNode& node) {
    const bool is_decided = is_known_[node.inputs[0]] && !UserChoice(node, options_);
    if (is_decided) wanted_.push_back(node.inputs[0]);
    for (const FlowRegion& region : node.regions) {
      Walk(region);
      if (!is_decided) continue;
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (is_known_[region.results[i]]) is_known_[node.outputs[i]] = true;
        sources_[node.outputs[i]].push_back(region.results[i]);
      }
    }
  }

  const Dataflow& flow_;
  const ValueNeeds& needs_;
  const HloOptions& options_;
  // Whether it may have values. Only the run can tell for sure.
  std::vector<bool> is_known_;
  std::vector<std::vector<int>> sources_;
  std::vector<int> wanted_;
  std::vector<int> sent_;
  std::set<int> received_;
};

}  // namespace

std::vector<bool> NeededValues(const Dataflow& flow, const ValueNeeds& needs,
                               const HloOptions& options) {
  return Analysis(flow, needs, options).Needed();
}

std::optional<int64_t> UserChoice(const FlowNode& node, const HloOptions& options) {
  const auto& choices = node.kind == Kind::kLoop ? options.trip_counts : options.branches;
  const auto choice = choices.find(node.hlo->name);
  return choice == choices.end() ? std::nullopt : std::optional(choice->second);
}

}  // namespace podsim
