#include "podsim/sim/lowering/hlo/products.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"

namespace podsim {
namespace {

bool Mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Of an algorithm such as "dot_bf16_bf16_f32_x3", whose first type is that of its operands.
std::optional<Precision> PrecisionOfAlgorithm(std::string_view algorithm) {
  if (Mentions(algorithm, "dot_any_f8")) return Precision::kF8;
  if (Mentions(algorithm, "dot_f16")) return Precision::kF16;
  if (Mentions(algorithm, "dot_bf16")) return Precision::kBf16;
  if (Mentions(algorithm, "dot_tf32")) return Precision::kTf32;
  if (Mentions(algorithm, "dot_f32")) return Precision::kF32;
  if (Mentions(algorithm, "dot_f64")) return Precision::kF64;
  return std::nullopt;
}

// Some algorithms split each operand, and add up several narrow products.
int64_t PassesOfAlgorithm(std::string_view algorithm) {
  const size_t suffix = algorithm.rfind("_x");
  if (suffix == std::string_view::npos) return 1;
  return std::max<int64_t>(1, ParseInt(algorithm.substr(suffix + 2)).value_or(1));
}

int64_t DivideSize(int64_t size, int64_t by) { return size / std::max<int64_t>(1, by); }

}  // namespace

Precision PrecisionOfElements(const HloArray& array) {
  // DType lacks some of these.
  if (array.element.starts_with("f4")) return Precision::kF4;
  if (array.element.starts_with("f6") && array.element != "f64") return Precision::kF8;
  if (array.element.starts_with("f8")) return Precision::kF8;
  return PrecisionOf(array.dtype);
}

const HloArray& WiderOf(const HloArray& one, const HloArray& other) {
  // Types below a byte may be laid out in a whole one.
  const auto width = [](const HloArray& array) {
    const Precision precision = PrecisionOfElements(array);
    const bool is_below_a_byte = precision == Precision::kF4 || precision == Precision::kS4;
    return is_below_a_byte ? 4 : array.element_bits;
  };
  return width(other) > width(one) ? other : one;
}

Primitive ProductCost(const NodeReader& op, double flops, int64_t m, int64_t n, int64_t k) {
  constexpr double kRealProductsInAComplexOne = 4;
  const HloArray& operand = WiderOf(op.input(0), op.input(1));
  if (operand.element.starts_with('c')) flops *= kRealProductsInAComplexOne;

  const PrecisionConfig config = ReadPrecisionConfig(*op.node.hlo);
  Precision precision = PrecisionOfElements(operand);
  if (precision == Precision::kTf32 && Mentions(config.operands, "high"))
    precision = Mentions(config.operands, "highest") ? Precision::kF32 : Precision::kF32High;
  const std::optional<Precision> named = PrecisionOfAlgorithm(config.algorithm);
  const auto passes = static_cast<double>(PassesOfAlgorithm(config.algorithm));

  Primitive product{.flops = flops * passes,
                    .is_heavy = true,
                    .has_fixed_precision = named.has_value(),
                    .model_share = 1 / passes};
  // XLA multiplies and sums a product with a vector, and leaves the matrix units out.
  const bool has_vector = m == 1 || n == 1;
  if (!has_vector) product.shape = KernelShape::Product(named.value_or(precision), m, n, k);
  return product;
}

Primitive DotCost(const NodeReader& op, const ProductConfig& dimensions) {
  const HloArray& lhs = op.input(0);
  op.ExpectDimensions(dimensions.lhs_contracting, lhs.dimensions.size());
  op.ExpectDimensions(dimensions.lhs_batch, lhs.dimensions.size());
  const int64_t k = Product(Pick(lhs.dimensions, dimensions.lhs_contracting));
  const int64_t batch = Product(Pick(lhs.dimensions, dimensions.lhs_batch));
  const int64_t rows = DivideSize(lhs.element_count(), k);
  const int64_t outputs = op.output().element_count();
  const double flops = 2 * static_cast<double>(outputs) * static_cast<double>(k);
  return ProductCost(op, flops, DivideSize(rows, batch), DivideSize(outputs, rows), k);
}

Primitive ConvolutionCost(const NodeReader& op, const HloArray& input, const HloArray& kernel,
                          const ConvolutionSpec& spec) {
  const double flops =
      op.Call([&] { return ConvolutionFlops(input.dimensions, kernel.dimensions, spec); });
  // cuDNN's gradients have the input or the kernel as their result.
  const HloArray& result = op.output();
  const bool gives_input = &result == &input;
  const int64_t groups = SaturatingMultiply(spec.feature_groups, spec.batch_groups);
  const int64_t features = gives_input ? input.dimensions.at(spec.input.back())
                                       : kernel.dimensions.at(spec.kernel.back());
  const int64_t outputs = std::max<int64_t>(1, result.element_count());
  const int64_t k = SaturatingRound(flops / 2 / static_cast<double>(outputs));
  return ProductCost(op, flops, DivideSize(outputs, features), DivideSize(features, groups), k);
}

double UnmaskedShare(int64_t side, const std::vector<int64_t>& diagonals) {
  double share = 1;
  for (const int64_t distance : diagonals) {
    if (distance >= side) continue;
    const double corner = static_cast<double>(side - distance) / static_cast<double>(side);
    share -= corner * corner / 2;
  }
  // The main diagonal at least is left.
  return std::max(share, 1 / static_cast<double>(std::max<int64_t>(1, side)));
}

}  // namespace podsim
