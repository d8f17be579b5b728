// The dense form's operand is
//
//   select(starts[group] <= row && row < ends[group], broadcast(rows), 0)

#include "podsim/sim/lowering/hlo/ragged_products.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/value_graph.h"

namespace podsim {
namespace {

class RaggedFinder {
 public:
  explicit RaggedFinder(const Dataflow& flow) : flow_(flow), graph_(flow) {}

  // The number of groups, if the op is such a select and only products use it.
  std::optional<int64_t> GroupsOf(const FlowNode& select) const {
    if (select.opcode != "select" || !IsZero(select.inputs[2])) return std::nullopt;
    const FlowNode* both = MakerBehind(select.inputs[0]);
    const FlowNode* copies = MakerBehind(select.inputs[1]);
    if (both == nullptr || both->opcode != "and" || copies == nullptr ||
        copies->opcode != "broadcast")
      return std::nullopt;
    const std::optional<int64_t> groups = GroupsOfBound(both->inputs[0]);
    if (!groups || *groups < 2 || groups != GroupsOfBound(both->inputs[1])) return std::nullopt;
    const bool has_copy_for_each_group =
        SaturatingMultiply(Count(copies->inputs[0]), *groups) == Count(select.outputs[0]);
    if (!has_copy_for_each_group) return std::nullopt;
    for (const int value : Copies(select)) {
      const auto is_allowed = [](const FlowNode* user) {
        return IsRelayout(*user) || user->opcode == "dot";
      };
      if (graph_.is_result(value) || !std::ranges::all_of(graph_.users(value), is_allowed))
        return std::nullopt;
    }
    return groups;
  }

  // The select's result in each of its layouts.
  std::vector<int> Copies(const FlowNode& select) const {
    return graph_.Downstream(select.outputs[0], IsRelayout);
  }

  // What is as large as the copies, and only serves to make them.
  std::vector<int> Masks(const FlowNode& select) const {
    const auto is_logic = [&](const FlowNode& op) {
      return &op == &select || IsOneOf(op, {"and", "compare"});
    };
    std::vector<int> masks = graph_.Upstream(select.outputs[0], is_logic);
    std::erase_if(masks, [&](int value) { return Count(value) != Count(select.outputs[0]); });
    return masks;
  }

 private:
  int64_t Count(int value) const { return flow_.type(value).element_count(); }
  const FlowNode* MakerBehind(int value) const {
    return graph_.maker(graph_.Origin(value, IsRelayout));
  }

  bool IsZero(int value) const {
    const FlowNode* constant = graph_.maker(graph_.Origin(
        value, [](const FlowNode& op) { return IsRelayout(op) || op.opcode == "broadcast"; }));
    return constant != nullptr && constant->opcode == "constant" && constant->hlo->literal == "0";
  }

  // Of a comparison of each row's number with a bound for each group.
  std::optional<int64_t> GroupsOfBound(int value) const {
    const FlowNode* compare = MakerBehind(value);
    if (compare == nullptr || compare->opcode != "compare") return std::nullopt;
    const FlowNode* rows = MakerBehind(compare->inputs[0]);
    const FlowNode* bounds = MakerBehind(compare->inputs[1]);
    if (rows == nullptr || bounds == nullptr) return std::nullopt;
    if (bounds->opcode == "iota") std::swap(rows, bounds);
    if (rows->opcode != "iota" || bounds->opcode != "broadcast") return std::nullopt;
    return Count(bounds->inputs[0]);
  }

  const Dataflow& flow_;
  ValueGraph graph_;
};

// The forward product and the rows' gradient sum over the groups, and the rows divide among them.
// The weights' gradient has two masked operands, and sums over each group's rows.
void MakeRagged(Primitive& product, int64_t lhs_groups, int64_t rhs_groups) {
  const int64_t groups = std::max(lhs_groups, rhs_groups);
  product.flops /= static_cast<double>(groups);
  if (!product.shape) return;
  const KernelShape dense = *product.shape;
  const int64_t m = rhs_groups == 1 ? CeilDivide(dense.m, groups) : dense.m;
  const int64_t n = lhs_groups == 1 ? CeilDivide(dense.n, groups) : dense.n;
  product.shape = KernelShape::Product(dense.precision, m, n, CeilDivide(dense.k, groups));
}

}  // namespace

int RestoreRaggedProducts(Dataflow& flow) {
  const RaggedFinder finder(flow);
  ForEachNode(flow.main, [&](const FlowNode& node) {
    const std::optional<int64_t> groups = finder.GroupsOf(node);
    if (!groups) return;
    for (const int value : finder.Masks(node)) flow.values[value].shrinkage = *groups;
    for (const int value : finder.Copies(node)) flow.values[value].shrinkage = *groups;
  });
  int products = 0;
  ForEachNode(flow.main, [&](FlowNode& node) {
    if (node.kind != FlowNode::Kind::kOp || node.outputs.size() != 1) return;
    if (flow.values[node.outputs[0]].shrinkage > 1) node.primitive.flops = 0;
    if (node.opcode != "dot") return;
    const int64_t lhs_groups = flow.values[node.inputs[0]].shrinkage;
    const int64_t rhs_groups = flow.values[node.inputs[1]].shrinkage;
    if (lhs_groups == 1 && rhs_groups == 1) return;
    MakeRagged(node.primitive, lhs_groups, rhs_groups);
    ++products;
  });
  return products;
}

}  // namespace podsim
