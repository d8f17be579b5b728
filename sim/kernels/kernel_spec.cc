#include "podsim/sim/kernels/kernel_spec.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

double BytesOfAnElement(Precision precision) {
  switch (precision) {
    case Precision::kF4:
    case Precision::kS4:
      return 0.5;
    case Precision::kF8:
    case Precision::kS8:
      return 1;
    case Precision::kBf16:
    case Precision::kF16:
      return 2;
    case Precision::kTf32:
    case Precision::kF32High:
    case Precision::kF32:
      return 4;
    case Precision::kF64:
      break;
  }
  return 8;
}

double Count(std::initializer_list<int64_t> extents) {
  double count = 1;
  for (const int64_t extent : extents) count *= static_cast<double>(extent);
  return count;
}

KernelCost CostOfProduct(const KernelSpec& kernel) {
  const double operand_size = BytesOfAnElement(kernel.precision);
  const double result_size = std::max(operand_size, 2.0);
  const double operands =
      Count({kernel.batch, kernel.m, kernel.k}) + Count({kernel.batch, kernel.k, kernel.n});
  const double results = Count({kernel.batch, kernel.m, kernel.n});
  return {.flops = 2 * Count({kernel.batch, kernel.m, kernel.n, kernel.k}),
          .bytes = SaturatingRound((operands * operand_size) + (results * result_size)),
          .shape = KernelShape::Product(kernel.precision, kernel.m, kernel.n, kernel.k)};
}

// Going forward, two products as large as that of the scores read the queries, keys and values, and
// write the output. Going back there are five, and each array has a gradient too.
KernelCost CostOfAttention(const KernelSpec& kernel) {
  const double products = kernel.backward ? 5 : 2;
  const double passes = kernel.backward ? 2 : 1;
  const double unmasked = kernel.causal ? 0.5 : 1;
  const double scores = unmasked * Count({kernel.batch, kernel.heads, kernel.seq, kernel.seq});
  const double per_head = Count({kernel.batch, kernel.seq, kernel.head_dim});
  const double heads =
      Count({2, kernel.heads}) + Count({2, kernel.kv_heads.value_or(kernel.heads)});
  return {.flops = 2 * products * scores * static_cast<double>(kernel.head_dim),
          .bytes = SaturatingRound(passes * heads * per_head * BytesOfAnElement(kernel.precision)),
          .shape = KernelShape::Attention(kernel.precision, kernel.seq, kernel.seq, kernel.head_dim,
                                          kernel.causal)};
}

// Libraries name them as "silu_mul", "gelu_and_mul" or "swiglu".
bool IsGatedActivation(std::string_view name) {
  const std::string lower = Lower(name);
  return lower.ends_with("lu_mul") || lower.ends_with("_and_mul") || lower.ends_with("glu");
}

KernelCost CostOfMemoryBound(const KernelSpec& kernel) {
  const double array = Count({kernel.rows, kernel.cols}) * BytesOfAnElement(kernel.precision);
  const bool is_rowwise = kernel.op != KernelOp::kElementwise || IsGatedActivation(kernel.name);
  return {.bytes = kernel.bytes.value_or(SaturatingRound(2 * array)),
          .shape = is_rowwise ? KernelShape::Rowwise(kernel.precision, kernel.rows)
                              : KernelShape::Elementwise(kernel.precision)};
}

KernelCost UncheckedCostOf(const KernelSpec& kernel) {
  switch (kernel.op) {
    case KernelOp::kMatmul:
    case KernelOp::kBatchMatmul:
      return CostOfProduct(kernel);
    case KernelOp::kAttention:
      return CostOfAttention(kernel);
    case KernelOp::kElementwise:
    case KernelOp::kNorm:
    case KernelOp::kSoftmax:
      break;
  }
  return CostOfMemoryBound(kernel);
}

}  // namespace

absl::StatusOr<KernelCost> CostOf(const KernelSpec& kernel) {
  const int64_t least = std::min({kernel.batch, kernel.m, kernel.n, kernel.k, kernel.seq,
                                  kernel.heads, kernel.kv_heads.value_or(0), kernel.head_dim,
                                  kernel.rows, kernel.cols, kernel.bytes.value_or(0)});
  if (least < 0) return Refuse(Reason::kInvalidProgram, "a kernel's sizes must not be negative");
  KernelCost cost = UncheckedCostOf(kernel);
  if (cost.bytes == kSaturated)
    return Refuse(Reason::kLimitExceeded, "the kernel has more bytes than 64 bits can count");
  return cost;
}

}  // namespace podsim
