// Conversions and other moves join a module's float arrays into a graph. Types spread over it
// twice. Forward from where values are computed, they give the narrowest type that holds each
// array's values. Backward from where values are used, they give how much of that is needed.

#include "podsim/sim/lowering/hlo/widening.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/value_graph.h"

namespace podsim {
namespace {

// By value: an array of some float type, or null for none so far.
using ElementTypes = std::vector<const HloArray*>;

class Widths {
 public:
  explicit Widths(const Dataflow& flow)
      : flow_(flow),
        next_(flow.values.size()),
        previous_(flow.values.size()),
        is_computed_(flow.values.size()),
        is_used_(flow.values.size()),
        is_fixed_(flow.values.size()) {
    const ValueGraph graph(flow);
    for (int value = 0; value < std::ssize(flow.values); ++value) {
      for (const int carried : graph.carried_to(value)) Move(value, carried);
      // The compiler widens nothing that a loop updates or a branch returns.
      if (graph.carried_from(value).size() < 2) continue;
      is_computed_[value] = true;
      is_used_[value] = true;
    }
    ForEachNode(flow.main, [&](const FlowNode& node) { Add(node); });
    for (const int value : flow.parameters) is_computed_[value] = true;
    for (const int value : flow.main.results) is_used_[value] = true;
    Fix(flow.parameters);
    Fix(flow.main.results);
  }

  ElementTypes Find() const {
    ElementTypes declared;
    for (const FlowValue& value : flow_.values) declared.push_back(value.type);
    ElementTypes held = Spread(is_computed_, next_, declared);
    for (size_t value = 0; value < held.size(); ++value) {
      // An array of constants has the width of whatever it goes into.
      if (held[value] == nullptr) held[value] = declared[value];
    }
    ElementTypes needed = Spread(is_used_, previous_, held);
    for (size_t value = 0; value < needed.size(); ++value) {
      const bool is_narrower =
          needed[value] != nullptr && needed[value]->element_bits < declared[value]->element_bits;
      if (!is_narrower || is_fixed_[value]) needed[value] = nullptr;
    }
    return needed;
  }

 private:
  // Each seed has its limit. Any other array gets the widest type that reaches it, up to its limit.
  static ElementTypes Spread(const std::vector<bool>& is_seed,
                             const std::vector<std::vector<int>>& edges,
                             const ElementTypes& limits) {
    ElementTypes types(limits.size());
    std::vector<int> changed;
    for (int value = 0; value < std::ssize(limits); ++value) {
      if (!is_seed[value]) continue;
      types[value] = limits[value];
      changed.push_back(value);
    }
    while (!changed.empty()) {
      const int from = changed.back();
      changed.pop_back();
      for (const int to : edges[from]) {
        const bool is_limited = limits[to]->element_bits <= types[from]->element_bits;
        const HloArray* offered = is_limited ? limits[to] : types[from];
        if (types[to] != nullptr && types[to]->element_bits >= offered->element_bits) continue;
        types[to] = offered;
        changed.push_back(to);
      }
    }
    return types;
  }

  void Fix(const std::vector<int>& values) {
    for (const int value : values) is_fixed_[value] = true;
  }

  void Move(int from, int to) {
    if (!HoldsFloats(flow_.type(from)) || !HoldsFloats(flow_.type(to))) return;
    next_[from].push_back(to);
    previous_[to].push_back(from);
  }

  // The compiler renames the function of a reduction that it widens.
  static bool HandsOnEachOperand(const FlowNode& node) {
    if (node.kind != FlowNode::Kind::kCollective || node.inputs.size() != node.outputs.size())
      return false;
    return node.hlo->Find("to_apply").value_or("promoted").find("promoted") !=
           std::string_view::npos;
  }

  void Add(const FlowNode& node) {
    using Kind = FlowNode::Kind;
    if (node.kind == Kind::kFusion || node.kind == Kind::kWait || node.is_control_flow()) return;
    // One zero may start or pad arrays of any width.
    const bool is_one_constant = node.opcode == "constant" && node.outputs.size() == 1;
    if (is_one_constant && flow_.type(node.outputs[0]).dimensions.empty()) return;
    if (HandsOnEachOperand(node)) {
      for (size_t i = 0; i < node.inputs.size(); ++i) Move(node.inputs[i], node.outputs[i]);
      return;
    }
    const bool changes_family = IsCast(node) && HoldsFloats(flow_.type(node.inputs[0])) !=
                                                    HoldsFloats(flow_.type(node.outputs[0]));
    if (OnlyMoves(node) && !changes_family) {
      for (const int input : node.inputs) Move(input, node.outputs[0]);
      return;
    }
    for (const int input : node.inputs) is_used_[input] = true;
    for (const int output : node.outputs) is_computed_[output] = true;
    // A send and its recv must keep one size.
    if (node.kind == Kind::kSend) Fix(node.inputs);
    if (node.kind == Kind::kReceive) Fix(node.outputs);
  }

  const Dataflow& flow_;
  // By value: the arrays that its elements are moved into, and those that they come from.
  std::vector<std::vector<int>> next_;
  std::vector<std::vector<int>> previous_;
  // Whether anything but a move writes it, and reads it.
  std::vector<bool> is_computed_;
  std::vector<bool> is_used_;
  // Its size is seen from outside.
  std::vector<bool> is_fixed_;
};

}  // namespace

bool IsWidened(const Dataflow& flow) {
  return std::ranges::any_of(Widths(flow).Find(),
                             [](const HloArray* narrow) { return narrow != nullptr; });
}

void UndoWidening(Dataflow& flow) {
  const ElementTypes narrow = Widths(flow).Find();
  for (size_t value = 0; value < narrow.size(); ++value) flow.values[value].narrow = narrow[value];
}

}  // namespace podsim
