#include "podsim/sim/lowering/hlo/op_costs.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "podsim/sim/lowering/hlo/backend_config.h"
#include "podsim/sim/lowering/hlo/library_flops.h"
#include "podsim/sim/lowering/hlo/linear_algebra_flops.h"

namespace podsim {
namespace {

// Ops that do little more than read and write their arrays.
bool IsMemoryBound(const FlowNode& node) {
  constexpr auto kOpcodes = std::to_array<std::string_view>({"acos",
                                                             "acosh",
                                                             "asin",
                                                             "asinh",
                                                             "atanh",
                                                             "batch-norm-grad",
                                                             "batch-norm-inference",
                                                             "batch-norm-training",
                                                             "bitcast-convert",
                                                             "complex",
                                                             "cosh",
                                                             "dynamic-reshape",
                                                             "get-dimension-size",
                                                             "imag",
                                                             "map",
                                                             "mulhi",
                                                             "real",
                                                             "rng",
                                                             "rng-bit-generator",
                                                             "rng-get-and-update-state",
                                                             "select-and-scatter",
                                                             "set-dimension-size",
                                                             "sinh",
                                                             "stochastic-convert"});
  constexpr auto kTargets = std::to_array<std::string_view>(
      {"__cub$DeviceRadixSort", "__cudnn$convReorder", "__cudnn$norm", "__nop",
       "__onednn$layernorm", "__onednn$softmax", "annotate_device_placement", "CreateBuffer",
       "cu_lu_pivots_to_permutation", "cu_threefry2x32", "GatherScatterIndicesBitpacked",
       "hip_threefry2x32", "LayoutConstraint", "PadToStatic", "Pin", "SliceToDynamic", "Unpin",
       "X64", "xla.gpu.ext.cub_sort"});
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

Primitive CostOnly(const NodeReader& op) {
  if (RunsNoKernel(op.node)) return {.is_free = true};

  const KernelEstimate estimate = ReadKernelEstimate(*op.node.hlo);
  if (estimate.flops > 0 || estimate.bytes > 0) {
    // An estimate does not say who gets the remote bytes, so their time stays unknown.
    return {.flops = estimate.flops,
            .bytes = estimate.bytes,
            .is_heavy = true,
            .is_uncosted = estimate.communicates,
            .communicates = estimate.communicates};
  }
  if (estimate.communicates) return {.is_uncosted = true, .communicates = true};

  if (IsMemoryBound(op.node)) return {};
  std::optional<double> flops = LinearAlgebraFlops(op);
  if (!flops) flops = LibraryFlops(op);
  if (!flops) return {.is_uncosted = true};
  return {.flops = *flops, .is_heavy = true};
}

}  // namespace podsim
