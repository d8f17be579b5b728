#include "podsim/sim/lowering/hlo/linear_algebra_costs.h"

#include <algorithm>
#include <bit>
#include <string>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/hlo/footprint.h"

namespace podsim {
namespace {

// Radix 2: 5 n log2(n).
double FftFlops(const NodeReader& op) {
  constexpr double kForEachElementAndPass = 5;
  const int64_t length = std::max<int64_t>(1, Product(op.Integers("fft_length")));
  const auto passes = std::bit_width(static_cast<uint64_t>(length - 1));
  const int64_t elements = std::max(op.input(0).element_count(), op.output().element_count());
  return kForEachElementAndPass * static_cast<double>(elements) * static_cast<double>(passes);
}

// An FFT is bound by memory. It goes over its array once for each axis, and again where an axis is
// too long for on-chip memory. XLA scales the result of an inverse one in a pass of its own.
Primitive FftCost(const NodeReader& op) {
  // 4,096 complex numbers fit in the shared memory of a GPU's compute unit.
  constexpr int kLevelsInAPass = 12;
  int64_t passes = 0;
  for (const int64_t length : op.Integers("fft_length")) {
    const auto levels = std::bit_width(static_cast<uint64_t>(std::max<int64_t>(2, length) - 1));
    passes += CeilDivide(static_cast<int64_t>(levels), kLevelsInAPass);
  }
  const bool is_inverse = op.node.hlo->Find("fft_type").value_or("").starts_with('I');
  if (is_inverse) ++passes;
  const int64_t one_pass = SaturatingAdd(DenseBytes({&op.input(0)}), DenseBytes({&op.output()}));
  return {.flops = FftFlops(op),
          .bytes = SaturatingMultiply(one_pass, std::max<int64_t>(1, passes)),
          .is_heavy = true};
}

std::optional<double> DirectMethodFlops(const NodeReader& op) {
  const FlowNode& node = op.node;
  const HloArray& matrix = op.input(0);
  if (matrix.dimensions.size() < 2) return std::nullopt;

  const auto elements = static_cast<double>(matrix.element_count());
  const auto rows = static_cast<double>(matrix.dimensions[matrix.dimensions.size() - 2]);
  const auto columns = static_cast<double>(matrix.dimensions.back());
  const double shorter = std::min(rows, columns);
  const double longer = std::max({rows, columns, 1.0});
  // A complex product and sum is four real ones.
  const double scale = matrix.element.starts_with('c') ? 4 : 1;
  // m n^2 - n^3 / 3 for each matrix. Cholesky takes half of that, and QR twice.
  const double lu = scale * elements * shorter * (1 - (shorter / longer / 3));

  const std::string target = Lower(node.hlo->target());
  const auto names = [&](const char* word) { return target.find(word) != std::string::npos; };
  const bool is_cholesky = node.opcode == "cholesky" || names("potrf") || target == "cholesky" ||
                           target == "__cusolver$cholesky";
  const bool is_solve =
      node.opcode == "triangular-solve" || names("trsm") || names("triangularsolve");
  const bool is_lu = names("getrf") || target == "ludecomposition";
  const bool is_qr = names("geqrf") || names("orgqr") || names("ungqr") || target == "qr";
  if (is_cholesky) return lu / 2;
  if (is_solve) return scale * rows * static_cast<double>(op.output().element_count());
  if (is_lu) return lu;
  if (is_qr) return 2 * lu;
  return std::nullopt;
}

}  // namespace

std::optional<Primitive> LinearAlgebraCost(const NodeReader& op) {
  if (op.node.inputs.empty() || op.node.outputs.empty()) return std::nullopt;
  if (op.node.opcode == "fft") return FftCost(op);
  const std::optional<double> flops = DirectMethodFlops(op);
  if (!flops) return std::nullopt;
  // Most of their work is in products, at the full precision of their type.
  const bool is_double = PrecisionOf(op.input(0).dtype) == Precision::kF64;
  return Primitive{
      .flops = *flops,
      .is_heavy = true,
      .shape = KernelShape::Product(is_double ? Precision::kF64 : Precision::kF32, 0, 0, 0),
      .has_fixed_precision = true};
}

}  // namespace podsim
