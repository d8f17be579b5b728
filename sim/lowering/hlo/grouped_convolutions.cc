#include "podsim/sim/lowering/hlo/grouped_convolutions.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "podsim/sim/lowering/hlo/node_reader.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/value_graph.h"

namespace podsim {
namespace {

// The length of the diagonal, if the op is select(iota == iota, value, ...).
std::optional<int64_t> DiagonalKeptBy(const Dataflow& flow, const ValueGraph& graph,
                                      const FlowNode& op, int value) {
  if (op.opcode != "select" || op.inputs[1] != value || !graph.IsMadeBy(op.inputs[0], "compare"))
    return std::nullopt;
  const FlowNode& compare = *graph.maker(op.inputs[0]);
  const auto is_iota = [&](int input) { return graph.IsMadeBy(input, "iota"); };
  if (compare.hlo->Find("direction") != "EQ" || !std::ranges::all_of(compare.inputs, is_iota))
    return std::nullopt;
  const auto dimension_of = [&](int iota) {
    return NodeReader(flow, *graph.maker(iota)).Integer("iota_dimension");
  };
  const int64_t first = dimension_of(compare.inputs[0]);
  const int64_t second = dimension_of(compare.inputs[1]);
  if (first == second) return std::nullopt;
  const Shape& sizes = flow.type(value).dimensions;
  return std::max(sizes[first], sizes[second]);
}

// Empty if any reader needs more than a diagonal of the result.
std::optional<int64_t> GroupsOfConvolution(const Dataflow& flow, const ValueGraph& graph,
                                           const FlowNode& convolution) {
  std::optional<int64_t> groups;
  for (const int value : graph.Downstream(convolution.outputs[0], IsRelayout)) {
    if (graph.is_result(value)) return std::nullopt;
    for (const FlowNode* user : graph.users(value)) {
      if (IsRelayout(*user)) continue;
      groups = DiagonalKeptBy(flow, graph, *user, value);
      if (!groups) return std::nullopt;
    }
  }
  return groups;
}

}  // namespace

void RestoreGroupedConvolutions(Dataflow& flow) {
  const ValueGraph graph(flow);
  ForEachNode(flow.main, [&](FlowNode& op) {
    if (op.kind != FlowNode::Kind::kOp || op.opcode != "convolution" || op.outputs.size() != 1)
      return;
    const int64_t groups = GroupsOfConvolution(flow, graph, op).value_or(1);
    if (groups < 2) return;
    op.primitive.flops /= static_cast<double>(groups);
    // One channel at a time is a product with a vector, which uses no matrix unit.
    op.primitive.shape.reset();
  });
}

}  // namespace podsim
