// The bytes that arrays take, and that kernels move.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/lowering/hlo/dataflow.h"

namespace podsim {

// A TPU's VMEM.
inline constexpr int64_t kOnChipMemorySpace = 1;
inline constexpr int64_t kHostMemorySpace = 5;

// Such as "f32[2,4]", or bf16 for a narrow one.
std::string TypeOf(const FlowValue& value);
// Without padding.
int64_t DenseBytes(const FlowValue& value);
// With the tiles of its layout. One that has none gets a TPU's, if `assumes_tiles`, in the order
// of dimensions that pads least.
int64_t PaddedBytes(const FlowValue& value, bool assumes_tiles);
// False for the host's memory, and for on-chip memories where the devices have them.
bool IsInDeviceMemory(const Dataflow& flow, int value);

// Of an op or a fusion. Empty if no kernel runs.
std::optional<KernelCost> CostOf(const Dataflow& flow, const FlowNode& node);
// The same, with the signature if the model reads that.
std::optional<KernelCost> CostForModel(const Dataflow& flow, const FlowNode& node,
                                       const CostModel& model);
bool IsHeavy(const FlowNode& node);
// Whether its one result is its first input under another name.
bool IsAlias(const Dataflow& flow, const FlowNode& node);
// Whether the node can write that output over that input, since each element of the input reaches
// only the same place in the output.
bool CanOverwrite(const Dataflow& flow, const FlowNode& node, int input, int output);
// The input whose buffer an op or a fusion writes that output into, if any.
std::optional<int> UpdatedInput(const FlowNode& node, int output);

}  // namespace podsim
