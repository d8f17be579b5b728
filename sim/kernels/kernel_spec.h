// The cost of a common kernel, from its sizes:
//
//   KernelCost cost = *CostOf({.op = KernelOp::kMatmul, .m = 4096, .n = 4096, .k = 4096});
//   builder.Compute(cost);
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "podsim/sim/kernels/cost.h"

namespace podsim {

enum class KernelOp : uint8_t { kMatmul, kBatchMatmul, kAttention, kElementwise, kNorm, kSoftmax };
inline constexpr std::array<std::string_view, 6> kKernelOpNames = {
    "matmul", "batch_matmul", "attention", "elementwise", "norm", "softmax"};

struct KernelSpec {
  KernelOp op = KernelOp::kMatmul;
  // It also gives the size of an element. Products of 8 bits or less write 16-bit results.
  Precision precision = Precision::kBf16;
  // Of a product or of attention.
  int64_t batch = 1;

  // [m,k] x [k,n]
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;

  // Fused attention of a sequence with itself.
  int64_t seq = 0;
  int64_t heads = 0;
  // Unset is `heads`.
  std::optional<int64_t> kv_heads;
  int64_t head_dim = 0;
  bool causal = true;
  // The gradient, which computes the scores again.
  bool backward = false;

  // The other ops work on [rows,cols].
  int64_t rows = 0;
  int64_t cols = 0;
  // Read and written. Unset is one array of each.
  std::optional<int64_t> bytes;
  // Which element-wise kernel it is. Gated activations, such as "silu_mul", work row by row.
  std::string name;
};

// Refuses a size that is negative, or too large to count its bytes.
absl::StatusOr<KernelCost> CostOf(const KernelSpec& kernel);

}  // namespace podsim
