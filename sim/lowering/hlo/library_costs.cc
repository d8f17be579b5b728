#include "podsim/sim/lowering/hlo/library_costs.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/hlo/backend_config.h"
#include "podsim/sim/lowering/hlo/products.h"
#include "podsim/sim/lowering/hlo/windows.h"

namespace podsim {
namespace {

// cuDNN's labels and window are those of the forward convolution, whichever array is the result.
Primitive LibraryConvolutionCost(const NodeReader& op) {
  const std::string_view target = op.node.hlo->target();
  const HloArray& input = target.ends_with("BackwardInput") ? op.output() : op.input(0);
  const HloArray& kernel = target.ends_with("BackwardFilter") ? op.output() : op.input(1);
  return ConvolutionCost(op, input, kernel, ReadConvolution(op));
}

// Each element of the result takes one product for each weight of its output feature.
std::optional<Primitive> VectorizedConvolutionCost(const NodeReader& op, std::string_view labels) {
  const HloArray& kernel = op.input(1);
  const size_t output_feature = labels.substr(labels.find('_') + 1).find('o');
  if (output_feature >= kernel.dimensions.size()) return std::nullopt;
  const int64_t features = std::max<int64_t>(1, kernel.dimensions[output_feature]);
  const int64_t weights = kernel.element_count() / features;
  const int64_t outputs = op.output().element_count();
  const double flops = 2 * static_cast<double>(outputs) * static_cast<double>(weights);
  return ProductCost(op, flops, outputs / features, features, weights);
}

// Each matrix product is as large as the one that gives the scores. The backward pass has four of
// its own, and computes the scores again.
std::optional<Primitive> LibraryAttentionCost(const NodeReader& op) {
  constexpr double kForwardProducts = 2;
  constexpr double kBackwardProducts = 5;
  const HloArray& query = op.input(0);
  const std::optional<AttentionConfig> config = ReadAttentionConfig(*op.node.hlo);
  if (!config || config->scores.size() < 2 || query.dimensions.empty()) return std::nullopt;
  const int64_t queries = config->scores[config->scores.size() - 2];
  const int64_t keys = config->scores.back();
  const int64_t head_dim = query.dimensions.back();

  std::vector<int64_t> diagonals;
  if (config->is_causal && queries == keys) diagonals.push_back(0);
  if (config->window > 0 && queries == keys) diagonals.push_back(config->window);
  const double scores =
      static_cast<double>(Product(config->scores)) * UnmaskedShare(keys, diagonals);
  const bool is_backward = op.node.hlo->target().find("Backward") != std::string_view::npos;
  const double products = is_backward ? kBackwardProducts : kForwardProducts;
  return Primitive{.flops = 2 * products * scores * static_cast<double>(head_dim),
                   .is_heavy = true,
                   .shape = KernelShape::Attention(PrecisionOfElements(query), queries, keys,
                                                   head_dim, config->is_causal),
                   .model_share = is_backward ? (products - 1) / products : 1};
}

// For a ragged or a scaled dot, which names its dimensions as `dot` does.
Primitive DotVariantCost(const NodeReader& op) {
  const Shape contracting = op.Integers("lhs_contracting_dims");
  const Shape ragged = op.Integers("lhs_ragged_dims");
  const Shape& result = op.output().dimensions;
  Primitive dot = DotCost(op, {contracting, op.Integers("lhs_batch_dims")});
  // Groups along the contraction each take only their own part of it.
  const bool splits_contraction = !ragged.empty() && ragged == contracting && !result.empty();
  if (!splits_contraction || result[0] == 0) return dot;
  dot.flops /= static_cast<double>(result[0]);
  if (dot.shape)
    dot.shape = KernelShape::Product(dot.shape->precision, dot.shape->m, dot.shape->n / result[0],
                                     dot.shape->k / result[0]);
  return dot;
}

std::optional<Primitive> RowwiseCost(const NodeReader& op) {
  constexpr auto kTargets = std::to_array<std::string_view>(
      {"__cudnn$norm", "__onednn$layernorm", "__onednn$softmax", "te_layernorm", "te_norm_",
       "te_rmsnorm", "te_scaled_masked_softmax", "te_scaled_softmax",
       "te_scaled_upper_triang_masked_softmax"});
  const auto starts_target = [&](std::string_view start) {
    return op.node.hlo->target().starts_with(start);
  };
  if (std::ranges::none_of(kTargets, starts_target)) return std::nullopt;
  const HloArray& array = op.input(0);
  // XLA gives cuDNN's norm its rows as [rows,columns,1,1].
  Shape sizes = array.dimensions;
  std::erase(sizes, 1);
  if (!sizes.empty()) sizes.pop_back();
  return Primitive{.shape = KernelShape::Rowwise(PrecisionOfElements(array), Product(sizes))};
}

}  // namespace

std::optional<Primitive> LibraryCost(const NodeReader& op) {
  const HloInstruction& hlo = *op.node.hlo;
  if (op.node.inputs.empty() || op.node.outputs.empty()) return std::nullopt;
  if (std::optional<Primitive> rowwise = RowwiseCost(op)) return rowwise;
  if (op.node.inputs.size() < 2) return std::nullopt;
  if (hlo.Find("lhs_contracting_dims")) return DotVariantCost(op);

  const std::string target = Lower(hlo.target());
  const auto names = [&](const char* word) { return target.find(word) != std::string::npos; };
  const bool is_attention = names("fmha");
  const std::optional<ProductConfig> dimensions = ReadProductConfig(hlo);
  if (dimensions && !is_attention) return DotCost(op, *dimensions);

  // XLA's own targets start so. A user's may have any of these words, and mean something else.
  if (!target.starts_with("__")) return std::nullopt;
  if (is_attention) return LibraryAttentionCost(op);
  if (names("conv") && hlo.Find("dim_labels")) {
    // Vectorised int8 operands have a dimension that the labels mark '?'.
    const std::string_view labels = op.Text("dim_labels");
    if (labels.find('?') != std::string_view::npos) return VectorizedConvolutionCost(op, labels);
    return LibraryConvolutionCost(op);
  }
  const bool is_product = names("gemm") || names("matmul") || names("scaleddot");
  const int64_t rank = std::ssize(op.input(0).dimensions);
  if (is_product && rank > 0) return DotCost(op, {.lhs_contracting = {rank - 1}});
  return std::nullopt;
}

}  // namespace podsim
