#include "podsim/sim/lowering/hlo/library_flops.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/hlo/backend_config.h"
#include "podsim/sim/lowering/hlo/windows.h"

namespace podsim {
namespace {

// cuDNN's labels and window are those of the forward convolution, whichever array is the result.
double LibraryConvolutionFlops(const NodeReader& op) {
  const std::string_view target = op.node.hlo->target();
  const HloArray& input = target.ends_with("BackwardInput") ? op.output() : op.input(0);
  const HloArray& kernel = target.ends_with("BackwardFilter") ? op.output() : op.input(1);
  const ConvolutionSpec spec = ReadConvolution(op);
  return op.Call([&] { return ConvolutionFlops(input.dimensions, kernel.dimensions, spec); });
}

// Each element of the result takes one product for each weight of its output feature.
std::optional<double> VectorizedConvolutionFlops(const NodeReader& op, std::string_view labels) {
  const HloArray& kernel = op.input(1);
  const size_t output_feature = labels.substr(labels.find('_') + 1).find('o');
  if (output_feature >= kernel.dimensions.size()) return std::nullopt;
  const int64_t features = std::max<int64_t>(1, kernel.dimensions[output_feature]);
  const int64_t weights = kernel.element_count() / features;
  return 2 * static_cast<double>(op.output().element_count()) * static_cast<double>(weights);
}

// Each matrix product is as large as the one that gives the scores.
std::optional<double> AttentionFlops(const NodeReader& op) {
  constexpr double kForwardProducts = 2;
  constexpr double kBackwardProducts = 5;
  const Shape& query = op.input(0).dimensions;
  const std::optional<Shape> scores = ReadAttentionScores(*op.node.hlo);
  if (!scores || scores->empty() || query.empty()) return std::nullopt;
  const bool is_backward = op.node.hlo->target().find("Backward") != std::string_view::npos;
  const double products = is_backward ? kBackwardProducts : kForwardProducts;
  return 2 * products * static_cast<double>(Product(*scores)) * static_cast<double>(query.back());
}

// For a ragged or a scaled dot, which names its dimensions as `dot` does.
double DotVariantFlops(const NodeReader& op) {
  const Shape contracting = op.Integers("lhs_contracting_dims");
  const Shape ragged = op.Integers("lhs_ragged_dims");
  const Shape& result = op.output().dimensions;
  const double flops = DotFlops(op, contracting);
  // Groups along the contraction each take only their own part of it.
  const bool splits_contraction = !ragged.empty() && ragged == contracting && !result.empty();
  return splits_contraction ? flops / static_cast<double>(std::max<int64_t>(1, result[0])) : flops;
}

}  // namespace

double DotFlops(const NodeReader& op, const Shape& lhs_contracting) {
  const Shape& lhs = op.input(0).dimensions;
  op.ExpectDimensions(lhs_contracting, lhs.size());
  const int64_t depth = Product(Pick(lhs, lhs_contracting));
  return 2 * static_cast<double>(op.output().element_count()) * static_cast<double>(depth);
}

std::optional<double> LibraryFlops(const NodeReader& op) {
  const HloInstruction& hlo = *op.node.hlo;
  if (op.node.inputs.size() < 2 || op.node.outputs.empty()) return std::nullopt;
  if (hlo.Find("lhs_contracting_dims")) return DotVariantFlops(op);

  const std::string target = Lower(hlo.target());
  const auto names = [&](const char* word) { return target.find(word) != std::string::npos; };
  const bool is_attention = names("fmha");
  const std::optional<Shape> contracting = ReadContractingDimensions(hlo);
  if (contracting && !is_attention) return DotFlops(op, *contracting);

  // XLA's own targets start so. A user's may have any of these words, and mean something else.
  if (!target.starts_with("__")) return std::nullopt;
  if (is_attention) return AttentionFlops(op);
  if (names("conv") && hlo.Find("dim_labels")) {
    // Vectorised int8 operands have a dimension that the labels mark '?'.
    const std::string_view labels = op.Text("dim_labels");
    if (labels.find('?') != std::string_view::npos) return VectorizedConvolutionFlops(op, labels);
    return LibraryConvolutionFlops(op);
  }
  const bool is_product = names("gemm") || names("matmul") || names("scaleddot");
  const int64_t rank = std::ssize(op.input(0).dimensions);
  if (is_product && rank > 0) return DotFlops(op, {rank - 1});
  return std::nullopt;
}

}  // namespace podsim
