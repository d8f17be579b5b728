// What podsim reads from an instruction's `backend_config`. That is usually JSON, written bare or
// as a quoted string. XLA treats it as opaque bytes, so one that is no JSON is no error: it says
// nothing.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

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
struct ProductConfig {
  Shape lhs_contracting;
  Shape lhs_batch;
};
std::optional<ProductConfig> ReadProductConfig(const HloInstruction& call);

// In lower case, from a product's attributes or else its config. Each is empty if it is not given.
struct PrecisionConfig {
  // Such as "{highest,highest}".
  std::string operands;
  // Such as "dot_bf16_bf16_f32_x3".
  std::string algorithm;
};
PrecisionConfig ReadPrecisionConfig(const HloInstruction& op);

// Of cuDNN's fused attention.
struct AttentionConfig {
  Shape scores;
  bool is_causal = false;
  // How many keys each query sees. 0 is all.
  int64_t window = 0;
};
std::optional<AttentionConfig> ReadAttentionConfig(const HloInstruction& call);

// The scratch memory that a TPU's kernel takes in that memory space.
int64_t ReadScopedBytes(const HloInstruction& kernel, int64_t memory_space);
// Whether a TPU's compiler has given the op to the host.
bool HasHostDeviceType(const HloInstruction& op);

}  // namespace podsim
