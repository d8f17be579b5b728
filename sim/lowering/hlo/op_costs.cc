#include "podsim/sim/lowering/hlo/op_costs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/scanner.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/lowering/hlo/windows.h"

namespace podsim {
namespace {

// The numbers in the JSON list after `key`. They may be in quotes.
std::optional<Shape> ListAfter(std::string_view config, std::string_view key) {
  std::optional<std::string_view> text = TextAfter(config, key);
  if (!text) return std::nullopt;
  Shape numbers;
  for (text = text->substr(0, text->find(']')); !text->empty();) {
    const std::optional<int64_t> number = ConsumeDigits(*text);
    number ? numbers.push_back(*number) : text->remove_prefix(1);
  }
  return numbers;
}

// cuDNN's labels and window are those of the forward convolution, whichever array is the result.
double LibraryConvolutionFlops(const HloAttributes& attributes, const FlowNode& node,
                               const Tensors& in, const HloArray& result) {
  const std::string_view target = node.hlo->target();
  const Shape& input = target.ends_with("BackwardInput") ? result.dimensions : in[0].shape();
  const Shape& kernel = target.ends_with("BackwardFilter") ? result.dimensions : in[1].shape();
  return ConvolutionFlops(input, kernel, ReadConvolution(attributes, *node.hlo));
}

// Two products with the scores, and for the backward pass five.
std::optional<double> AttentionFlops(std::string_view target, std::string_view config,
                                     const Shape& query) {
  const std::optional<Shape> scores =
      ListAfter(TextAfter(config, "intermediate_tensor_shape").value_or(""), "dimensions");
  if (!scores || scores->empty() || query.empty()) return std::nullopt;
  const double products = target.find("Backward") != std::string_view::npos ? 5 : 2;
  return 2 * products * static_cast<double>(Product(*scores)) * static_cast<double>(query.back());
}

// Each element of the result takes one product for each weight of its output feature.
std::optional<double> VectorizedConvolutionFlops(std::string_view labels, const HloArray& kernel,
                                                 const HloArray& result) {
  const size_t output_feature = labels.substr(labels.find('_') + 1).find('o');
  if (output_feature >= kernel.dimensions.size()) return std::nullopt;
  const int64_t weights =
      kernel.element_count() / std::max<int64_t>(1, kernel.dimensions[output_feature]);
  return 2 * static_cast<double>(result.element_count()) * static_cast<double>(weights);
}

// The textbook counts of direct methods, as ops or as calls into LAPACK and its ports. Eigenvalues
// and singular values take as many iterations as their data needs, and so have no count.
std::optional<double> LinearAlgebraFlops(const Dataflow& flow, const FlowNode& node) {
  if (node.inputs.empty() || node.outputs.empty()) return std::nullopt;
  const HloArray& matrix = flow.type(node.inputs[0]);
  const auto elements = static_cast<double>(matrix.element_count());
  if (node.opcode == "fft") {
    const Shape lengths = HloAttributes(*flow.module, *node.hlo).Integers("fft_length");
    const auto passes =
        std::bit_width(static_cast<uint64_t>(std::max<int64_t>(1, Product(lengths)) - 1));
    return 5 * std::max(elements, static_cast<double>(flow.type(node.outputs[0]).element_count())) *
           static_cast<double>(passes);
  }
  if (matrix.dimensions.size() < 2) return std::nullopt;
  const std::string target = Lower(node.hlo->target());
  const auto names = [&](const char* word) { return target.find(word) != std::string::npos; };
  const auto rows = static_cast<double>(matrix.dimensions[matrix.dimensions.size() - 2]);
  const auto columns = static_cast<double>(matrix.dimensions.back());
  const double shorter = std::min(rows, columns);
  const double longer = std::max({rows, columns, 1.0});
  // A complex product and sum is four real ones.
  const double scale = matrix.element.starts_with('c') ? 4 : 1;
  const double lu = scale * elements * shorter * (1 - (shorter / longer / 3));
  if (node.opcode == "cholesky" || names("potrf") || target == "cholesky" ||
      target == "__cusolver$cholesky")
    return lu / 2;
  if (node.opcode == "triangular-solve" || names("trsm") || names("triangularsolve"))
    return scale * rows * static_cast<double>(flow.type(node.outputs[0]).element_count());
  if (names("getrf") || target == "ludecomposition") return lu;
  if (names("geqrf") || names("orgqr") || names("ungqr") || target == "qr") return 2 * lu;
  return std::nullopt;
}

// Ops that do little more than read and write their arrays.
bool IsMemoryBound(const FlowNode& node) {
  constexpr auto kOpcodes = std::to_array<std::string_view>({"acos",
                                                             "acosh",
                                                             "asin",
                                                             "asinh",
                                                             "atanh",
                                                             "batch-norm-grad",
                                                             "batch-norm-inference",
                                                             "batch-norm-training",
                                                             "bitcast-convert",
                                                             "complex",
                                                             "cosh",
                                                             "dynamic-reshape",
                                                             "get-dimension-size",
                                                             "imag",
                                                             "map",
                                                             "mulhi",
                                                             "real",
                                                             "rng",
                                                             "rng-bit-generator",
                                                             "rng-get-and-update-state",
                                                             "select-and-scatter",
                                                             "set-dimension-size",
                                                             "sinh",
                                                             "stochastic-convert"});
  constexpr auto kTargets = std::to_array<std::string_view>(
      {"__cub$DeviceRadixSort", "__cudnn$convReorder", "__cudnn$norm", "__nop",
       "__onednn$layernorm", "__onednn$softmax", "annotate_device_placement", "CreateBuffer",
       "cu_lu_pivots_to_permutation", "cu_threefry2x32", "GatherScatterIndicesBitpacked",
       "hip_threefry2x32", "LayoutConstraint", "PadToStatic", "Pin", "SliceToDynamic", "Unpin",
       "X64", "xla.gpu.ext.cub_sort"});
  const auto starts_target = [&](std::string_view start) {
    return node.hlo->target().starts_with(start);
  };
  return std::ranges::count(kOpcodes, node.opcode) > 0 ||
         std::ranges::any_of(kTargets, starts_target);
}

std::optional<double> LibraryFlops(const Dataflow& flow, const FlowNode& node) {
  if (node.inputs.size() < 2 || node.outputs.empty()) return std::nullopt;
  const HloAttributes attributes(*flow.module, *node.hlo);
  const std::string target = Lower(node.hlo->target());
  const auto names = [&](const char* word) { return target.find(word) != std::string::npos; };
  const std::string_view config = node.hlo->Find("backend_config").value_or("");
  const HloArray& lhs = flow.type(node.inputs[0]);
  const HloArray& result = flow.type(node.outputs[0]);
  // Groups along the contraction each take only their own part of it.
  if (const Shape ragged = attributes.Integers("lhs_ragged_dims");
      !ragged.empty() && ragged == attributes.Integers("lhs_contracting_dims") &&
      !result.dimensions.empty()) {
    return DotFlops(lhs, ragged, result) /
           static_cast<double>(std::max<int64_t>(1, result.dimensions[0]));
  }
  if (node.hlo->Find("lhs_contracting_dims"))
    return DotFlops(lhs, attributes.Integers("lhs_contracting_dims"), result);
  if (const std::optional<Shape> contracting = ListAfter(config, "lhs_contracting_dimensions");
      contracting && !names("fmha"))
    return DotFlops(lhs, *contracting, result);
  if (!target.starts_with("__")) return std::nullopt;
  if (names("fmha")) return AttentionFlops(node.hlo->target(), config, lhs.dimensions);
  if (names("conv") && node.hlo->Find("dim_labels")) {
    // Vectorised int8 operands have a dimension that the labels mark '?'.
    const std::string_view labels = attributes.Text("dim_labels");
    if (labels.find('?') != std::string_view::npos)
      return VectorizedConvolutionFlops(labels, flow.type(node.inputs[1]), result);
    return LibraryConvolutionFlops(attributes, node, BlanksOf(flow, node.inputs), result);
  }
  if ((names("gemm") || names("matmul") || names("scaleddot")) && !lhs.dimensions.empty())
    return DotFlops(lhs, {std::ssize(lhs.dimensions) - 1}, result);
  return std::nullopt;
}

}  // namespace

double DotFlops(const HloArray& lhs, const Shape& contracting, const HloArray& result) {
  NeedDimensions(contracting, lhs.dimensions.size());
  return 2 * static_cast<double>(result.element_count()) *
         static_cast<double>(Product(Pick(lhs.dimensions, contracting)));
}

Primitive CostOnly(const Dataflow& flow, const FlowNode& node) {
  const std::string_view target = node.hlo->target();
  if (node.opcode == "after-all" || target == "ConcatBitcast" || target == "AllocateBuffer" ||
      target.starts_with("AsyncCollective"))
    return {.is_free = true};
  // A Pallas kernel may state its own cost.
  if (const auto stated =
          TextAfter(node.hlo->Find("backend_config").value_or(""), "cost_estimate")) {
    const std::string_view block = stated->substr(0, stated->find('}'));
    const int64_t flops = NumberAfter(block, "flops").value_or(0);
    const std::optional<int64_t> bytes = NumberAfter(block, "bytes_accessed");
    if (flops > 0 || bytes > 0)
      return {.flops = static_cast<double>(flops), .bytes = bytes, .is_heavy = true};
  }
  if (IsMemoryBound(node)) return {};
  std::optional<double> flops = LinearAlgebraFlops(flow, node);
  if (!flops) flops = LibraryFlops(flow, node);
  return {.flops = flops.value_or(0), .is_heavy = flops.has_value(), .is_uncosted = !flops};
}

}  // namespace podsim
