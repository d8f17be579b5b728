// What podsim reads from an instruction's `backend_config`. That is usually JSON, written bare or
// as a quoted string. XLA treats it as opaque bytes, so one that is no JSON is no error: it says
// nothing.

#pragma once

#include <cstdint>
#include <optional>

#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// Of a `while`, as the compiler worked it out.
std::optional<int64_t> ReadTripCount(const HloInstruction& loop);

// What a Pallas kernel says of itself.
struct KernelEstimate {
  double flops = 0;
  std::optional<int64_t> bytes;
  // It copies to or from other devices.
  bool communicates = false;
};

KernelEstimate ReadKernelEstimate(const HloInstruction& kernel);

// Of a call into cuBLAS or the like.
std::optional<Shape> ReadContractingDimensions(const HloInstruction& call);
// The shape of the scores of cuDNN's fused attention.
std::optional<Shape> ReadAttentionScores(const HloInstruction& call);
// The scratch memory that a TPU's kernel takes in that memory space.
int64_t ReadScopedBytes(const HloInstruction& kernel, int64_t memory_space);
// Whether a TPU's compiler has given the op to the host.
bool HasHostDeviceType(const HloInstruction& op);

}  // namespace podsim
