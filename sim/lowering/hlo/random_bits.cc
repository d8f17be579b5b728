#include "podsim/sim/lowering/hlo/random_bits.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string_view>
#include <vector>

#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/value_graph.h"

namespace podsim {
namespace {

// Threefry's 20 rounds take five turns. Each adds, rotates and xors words of 32 bits.
bool IsThreefry(const Dataflow& flow, const FlowNode& node) {
  constexpr int kTurns = 5;
  if (node.kind != FlowNode::Kind::kLoop || node.trip_count != kTurns) return false;
  const auto is_word = [&](int value) {
    return flow.type(value).dtype == DType::kU32 || flow.type(value).element_count() == 1;
  };
  std::set<std::string_view> opcodes;
  ForEachNode(node.regions[1], [&](const FlowNode& op) { opcodes.insert(op.opcode); });
  return std::ranges::all_of(node.outputs, is_word) && opcodes.contains("xor") &&
         opcodes.contains("shift-left") && opcodes.contains("shift-right-logical");
}

// The counters that the loop starts from, as far back as they are made from nothing.
void AddCounters(const ValueGraph& graph, int value, std::set<int>& arrays) {
  const auto counts = [](const FlowNode& op) {
    return IsElementByElement(op) || IsRelayout(op) || IsSlice(op) ||
           IsOneOf(op, {"broadcast", "iota"});
  };
  for (const int counter : graph.Upstream(value, counts)) {
    const FlowNode* maker = graph.maker(counter);
    if (maker != nullptr && counts(*maker)) arrays.insert(counter);
  }
}

}  // namespace

void UnstoreRandomBits(Dataflow& flow) {
  const ValueGraph graph(flow);
  ForEachNode(flow.main, [&](FlowNode& loop) {
    if (!IsThreefry(flow, loop)) return;
    std::set<int> arrays(loop.outputs.begin(), loop.outputs.end());
    int64_t count = 0;
    for (const int output : loop.outputs)
      count = std::max(count, flow.type(output).element_count());
    for (const int input : loop.inputs) {
      if (flow.type(input).element_count() == count) AddCounters(graph, input, arrays);
    }
    for (FlowRegion& region : loop.regions) {
      ForEachNode(region, [&](FlowNode& op) {
        op.primitive.skips_launch = true;
        arrays.insert(op.outputs.begin(), op.outputs.end());
      });
    }
    for (const int value : arrays) {
      if (flow.type(value).element_count() >= count && !graph.is_result(value))
        flow.values[value].is_unstored = true;
    }
  });
}

}  // namespace podsim
