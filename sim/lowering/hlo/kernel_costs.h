// The FLOPs that kernels do and the bytes that they move.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"

#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// Of an op or a fusion. Empty if no kernel runs.
std::optional<KernelCost> CostOf(const Dataflow& flow, const FlowNode& node);
// The same, with the signature if the model reads that.
std::optional<KernelCost> CostForModel(const Dataflow& flow, const FlowNode& node,
                                       const CostModel& model);
struct KernelTraffic {
  int64_t read = 0;
  int64_t written = 0;
};
// The bytes that a kernel moves of the arrays that count.
KernelTraffic TrafficOf(const Dataflow& flow, const FlowNode& node,
                        absl::FunctionRef<bool(int)> counts);

// What MFU counts of a kernel: its heavy ops, less what is recomputed or masked.
double ModelFlopsOf(const FlowNode& node);

bool IsHeavy(const FlowNode& node);

// The one that a run takes when the condition has no value: that with the most arithmetic and
// bytes.
int CostliestBranch(const Dataflow& flow, const FlowNode& branch);

}  // namespace podsim
