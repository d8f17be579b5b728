#include "podsim/sim/lowering/hlo/recomputation.h"

#include <optional>
#include <string>
#include <string_view>

#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/value_graph.h"

namespace podsim {
namespace {

std::optional<std::string_view> JaxNameOf(const HloInstruction& op) {
  return TextAfter(op.Find("metadata").value_or(""), "op_name");
}

bool IsMarkedAsRecomputed(const HloInstruction& op) {
  return JaxNameOf(op).value_or("").find("rematted_computation") != std::string_view::npos;
}

// XLA drops the metadata of some products that it rewrites. Only recomputed ops read such a one if
// it is recomputed too.
bool IsOnlyReadByRecomputation(const ValueGraph& graph, int result) {
  const auto is_nameless = [](const FlowNode& op) { return IsRelayout(op) && !JaxNameOf(*op.hlo); };
  bool is_read = false;
  for (const int value : graph.Downstream(result, is_nameless)) {
    if (!graph.carried_to(value).empty()) return false;
    for (const FlowNode* user : graph.users(value)) {
      if (is_nameless(*user)) continue;
      if (!IsMarkedAsRecomputed(*user->hlo)) return false;
      is_read = true;
    }
  }
  return is_read;
}

// Outside a loop, XLA's CPU compiler merges a recomputation with the op that it repeats, and may
// keep the name of either. The forward pass then reads it.
bool IsReadByForwardPass(const ValueGraph& graph, int result) {
  const auto is_light = [](const FlowNode& op) { return IsRelayout(op) || IsElementByElement(op); };
  for (const int value : graph.Downstream(result, is_light)) {
    for (const FlowNode* user : graph.users(value)) {
      const std::string_view name = JaxNameOf(*user->hlo).value_or("");
      const bool is_forward = name.find("jvp(") != std::string_view::npos &&
                              name.find("transpose(") == std::string_view::npos;
      if (is_forward) return true;
    }
  }
  return false;
}

}  // namespace

void DiscountRecomputation(Dataflow& flow) {
  if (flow.module->text.find("remat") == std::string::npos) return;
  const ValueGraph graph(flow);
  ForEachNode(flow.main, [&](FlowNode& kernel) {
    if (!kernel.is_op_or_fusion() || kernel.outputs.empty()) return;
    if (kernel.kind == FlowNode::Kind::kFusion) {
      // XLA renames only the fusion that it copies.
      if (kernel.hlo->name.find(".remat") == std::string_view::npos) return;
      for (FlowNode& op : kernel.regions[0].nodes) op.primitive.model_share = 0;
      return;
    }
    if (!kernel.primitive.is_heavy) return;
    const int result = kernel.outputs[0];
    const bool is_by_xla = kernel.hlo->name.find(".remat") != std::string_view::npos;
    const bool is_by_jax = JaxNameOf(*kernel.hlo) ? IsMarkedAsRecomputed(*kernel.hlo)
                                                  : IsOnlyReadByRecomputation(graph, result);
    if (is_by_xla || (is_by_jax && !IsReadByForwardPass(graph, result)))
      kernel.primitive.model_share = 0;
  });
}

}  // namespace podsim
