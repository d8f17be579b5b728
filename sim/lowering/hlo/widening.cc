#include "podsim/sim/lowering/hlo/widening.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "podsim/sim/base/support/disjoint_sets.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;

bool OnlyMoves(std::string_view opcode) {
  constexpr auto kOpcodes = std::to_array<std::string_view>(
      {"bitcast", "copy", "reshape", "transpose", "broadcast", "slice", "dynamic-slice",
       "dynamic-update-slice", "concatenate", "pad", "reverse", "gather", "select"});
  return std::find(kOpcodes.begin(), kOpcodes.end(), opcode) != kOpcodes.end();
}

// Arrays that ops only move into one another have one width, so they are judged as a set.
class Widths {
 public:
  explicit Widths(const Dataflow& flow)
      : flow_(flow), sets_(flow.values.size()), facts_(flow.values.size()) {
    ForEachNode(flow.main, [&](const FlowNode& node) { Add(node); });
    for (const int value : flow.parameters) facts_[value] |= kFixed;
    for (const int value : flow.main.results) facts_[value] |= kFixed;
    for (int value = 0; value < std::ssize(facts_); ++value)
      facts_[sets_.Find(value)] |= facts_[value];
  }

  bool IsNarrow(int value) {
    const int facts = facts_[sets_.Find(value)];
    const auto only = [&](int wanted, int barred) {
      return (facts & (wanted | barred | kFixed)) == wanted;
    };
    return IsF32(value) && (only(kWidened, kComputed) || only(kRounded, kUsedWide));
  }

 private:
  // How an array is written: by a conversion from bf16, or by any other op.
  static constexpr int kWidened = 1;
  static constexpr int kComputed = 2;
  // How it is read: by a conversion to bf16, or by any other op.
  static constexpr int kRounded = 4;
  static constexpr int kUsedWide = 8;
  // Its size is seen from outside.
  static constexpr int kFixed = 16;

  bool IsF32(int value) const { return flow_.type(value).dtype == DType::kF32; }
  bool IsBf16(int value) const { return flow_.type(value).dtype == DType::kBf16; }

  void Join(int from, int to) {
    if (IsF32(from) && IsF32(to)) {
      sets_.Join(from, to);
    } else if (IsF32(from)) {
      facts_[from] |= kUsedWide;
    }
  }

  void JoinEach(const std::vector<int>& from, const std::vector<int>& to) {
    for (size_t i = 0; i < from.size(); ++i) Join(from[i], to[i]);
  }

  void Add(const FlowNode& node) {
    if (node.kind == Kind::kFusion || node.kind == Kind::kWait || node.opcode == "constant") return;
    // The compiler renames the function of a reduction that it widens.
    const bool keeps_values =
        node.kind == Kind::kCollective && node.inputs.size() == node.outputs.size() &&
        node.hlo->Find("to_apply").value_or("promoted").find("promoted") != std::string_view::npos;
    if (node.kind == Kind::kBranch) {
      for (const FlowRegion& region : node.regions) JoinEach(region.results, node.outputs);
    } else if (node.kind == Kind::kLoop || keeps_values) {
      JoinEach(node.inputs, node.outputs);
      if (node.kind == Kind::kLoop) JoinEach(node.regions[1].results, node.outputs);
    } else if (OnlyMoves(node.opcode) && node.outputs.size() == 1) {
      AddMove(node);
    } else {
      const bool converts = node.opcode == "convert" && node.outputs.size() == 1;
      // A send and its recv must keep one size.
      const int pinned = node.kind == Kind::kSend || node.kind == Kind::kReceive ? kFixed : 0;
      for (const int input : node.inputs)
        facts_[input] |= pinned | (converts && IsBf16(node.outputs[0]) ? kRounded : kUsedWide);
      for (const int output : node.outputs)
        facts_[output] |= pinned | (converts && IsBf16(node.inputs[0]) ? kWidened : kComputed);
    }
  }

  void AddMove(const FlowNode& node) {
    for (const int input : node.inputs) {
      // One zero may start or pad arrays of either width.
      const HloInstruction* origin = flow_.values[input].origin;
      const bool is_constant = origin != nullptr && origin->opcode == "constant";
      const bool is_scalar = flow_.type(input).dimensions.empty();
      if (!is_constant || !is_scalar) Join(input, node.outputs[0]);
    }
  }

  const Dataflow& flow_;
  DisjointSets sets_;
  std::vector<int> facts_;
};

}  // namespace

void UndoWidening(Dataflow& flow) {
  Widths widths(flow);
  for (int value = 0; value < std::ssize(flow.values); ++value)
    flow.values[value].is_narrow = widths.IsNarrow(value);
}

}  // namespace podsim
