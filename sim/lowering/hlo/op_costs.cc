#include "podsim/sim/lowering/hlo/op_costs.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/hlo/backend_config.h"
#include "podsim/sim/lowering/hlo/library_costs.h"
#include "podsim/sim/lowering/hlo/linear_algebra_costs.h"
#include "podsim/sim/lowering/hlo/products.h"

namespace podsim {
namespace {

// Ops that do little more than read and write their arrays.
bool IsMemoryBound(const FlowNode& node) {
  constexpr auto kOpcodes = std::to_array<std::string_view>({

      "batch-norm-grad", "batch-norm-inference", "batch-norm-training", "bitcast-convert",

      "dynamic-reshape", "get-dimension-size",

      "map", "mulhi",

      "rng", "rng-bit-generator", "rng-get-and-update-state", "select-and-scatter",
      "set-dimension-size",

      "stochastic-convert"});
  constexpr auto kTargets = std::to_array<std::string_view>(
      {"__cub$DeviceRadixSort", "__cudnn$convReorder", "__nop", "annotate_device_placement",
       "CreateBuffer", "cu_lu_pivots_to_permutation", "cu_threefry2x32",
       "GatherScatterIndicesBitpacked", "hip_threefry2x32", "LayoutConstraint", "PadToStatic",
       "Pin", "SliceToDynamic", "Unpin", "X64", "xla.gpu.ext.cub_sort"});
  const auto starts_target = [&](std::string_view start) {
    return node.hlo->target().starts_with(start);
  };
  return std::ranges::count(kOpcodes, node.opcode) > 0 ||
         std::ranges::any_of(kTargets, starts_target);
}

bool RunsNoKernel(const FlowNode& node) {
  const std::string_view target = node.hlo->target();
  return node.opcode == "after-all" || target == "ConcatBitcast" || target == "AllocateBuffer" ||
         target.starts_with("AsyncCollective");
}

}  // namespace

KernelShape ShapeOfOpaqueKernel(const Dataflow& flow, const FlowNode& kernel) {
  // The small operands are indices, masks and scales.
  std::vector<int> operands = kernel.inputs.empty() ? kernel.outputs : kernel.inputs;
  std::ranges::stable_sort(operands, std::greater(),
                           [&](int value) { return flow.type(value).element_count(); });
  Precision precision = Precision::kBf16;
  if (!operands.empty()) {
    const int second = operands[std::min<size_t>(1, operands.size() - 1)];
    precision = PrecisionOfElements(
        WiderOf(flow.values[operands[0]].stored(), flow.values[second].stored()));
  }
  const std::string name = Lower(Cat(kernel.hlo->name, " ", kernel.hlo->target()));
  const auto names = [&](const char* word) { return name.find(word) != std::string::npos; };
  const bool is_attention =
      std::ranges::any_of(std::array{"attention", "attn", "flash", "mha", "mqa", "splash"}, names);
  return is_attention ? KernelShape::Attention(precision, 0, 0, 0, /*is_causal=*/false)
                      : KernelShape::Product(precision, 0, 0, 0);
}

Primitive CostOnly(const NodeReader& op) {
  if (RunsNoKernel(op.node)) return {.is_free = true};

  const KernelEstimate estimate = ReadKernelEstimate(*op.node.hlo);
  if (estimate.flops > 0 || estimate.bytes > 0) {
    // An estimate does not say who gets the remote bytes, so their time stays unknown.
    return {.flops = estimate.flops,
            .bytes = estimate.bytes,
            .is_heavy = true,
            .is_uncosted = estimate.communicates,
            .communicates = estimate.communicates,
            .shape = estimate.flops > 0 ? std::optional(ShapeOfOpaqueKernel(op.flow, op.node))
                                        : std::nullopt};
  }
  if (estimate.communicates) return {.is_uncosted = true, .communicates = true};

  if (IsMemoryBound(op.node)) return {};
  std::optional<Primitive> cost = LinearAlgebraCost(op);
  if (!cost) cost = LibraryCost(op);
  return cost.value_or(Primitive{.is_uncosted = true});
}

}  // namespace podsim
