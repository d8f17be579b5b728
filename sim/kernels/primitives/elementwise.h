// Kernels that work on each element alone, with XLA's results where C++ leaves them undefined.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct IntegerType {
  static IntegerType Of(DType dtype);

  int bits = 0;
  bool is_signed = false;
};

struct ElementwiseOp {
  // XLA's opcode.
  std::string_view name;
  int arity = 1;
  // Null where it does not apply. A unary one ignores its second operand.
  double (*real)(double, double) = nullptr;
  int64_t (*integer)(int64_t, int64_t, IntegerType) = nullptr;
  // XLA does not count these among FLOPs.
  bool is_transcendental = false;
};

absl::Span<const ElementwiseOp> ElementwiseOps();
// Null for an unknown name.
const ElementwiseOp* FindElementwise(std::string_view name);
Tensor Elementwise(const ElementwiseOp& op, const Tensors& operands, DType result);
Tensor Elementwise(std::string_view name, const Tensors& operands);

enum class Comparison : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe };
// A total order has -NaN first, -0 below +0, and NaN last.
Tensor Compare(const Tensor& a, const Tensor& b, Comparison comparison, bool total_order = false);
// Integers that are ordered as the elements are in the total order.
std::vector<int64_t> OrderKeys(const Tensor& tensor);

Tensor Convert(const Tensor& tensor, DType dtype);
// Rounds as if to a float of that many bits, which has no subnormal numbers.
Tensor ReducePrecision(const Tensor& tensor, int64_t exponent_bits, int64_t mantissa_bits);

}  // namespace podsim
