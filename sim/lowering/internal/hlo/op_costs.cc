#include "podsim/sim/lowering/internal/hlo/op_costs.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/internal/arithmetic.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/hlo/internal/scanner.h"
#include "podsim/sim/kernels/internal/elements.h"
#include "podsim/sim/lowering/internal/hlo/primitives.h"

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

// The position of each label among `text`: first, the digits in order, and last.
Shape OrderOf(std::string_view text, std::string_view before, std::string_view after) {
  std::string labels(before);
  for (char digit = '0'; labels.size() + after.size() < text.size(); ++digit) labels += digit;
  Shape order;
  for (const char label : Cat(labels, after)) {
    Need(text.find(label) != std::string_view::npos, "the labels ", Quoted(text), " lack '",
         std::string(1, label), "'");
    order.push_back(static_cast<int64_t>(text.find(label)));
  }
  return order;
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
double AttentionFlops(std::string_view target, std::string_view config, const Shape& query) {
  const Shape scores =
      ListAfter(TextAfter(config, "intermediate_tensor_shape").value_or(""), "dimensions")
          .value_or(Shape{0});
  const double products = target.ends_with("Backward") ? 5 : 2;
  return query.empty() ? 0
                       : 2 * products * static_cast<double>(Product(scores)) *
                             static_cast<double>(query.back());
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
    if (attributes.Text("dim_labels").find('?') != std::string_view::npos) return std::nullopt;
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

Window ReadWindow(const HloAttributes& attributes, const HloInstruction& op) {
  Window window;
  if (!op.Find("window")) return window;
  using W = WindowDimension;
  constexpr auto kFields =
      std::to_array<std::pair<std::string_view, int64_t W::*>>({{"size", &W::size},
                                                                {"stride", &W::stride},
                                                                {"pad", &W::low},
                                                                {"lhs_dilate", &W::input_dilation},
                                                                {"rhs_dilate", &W::window_dilation},
                                                                {"rhs_reversal", &W::reversal}});
  HloScanner scanner = attributes.Scan("window");
  for (scanner.Expect("{"); !scanner.Take("}");) {
    const std::string_view key = scanner.Word();
    const auto* field = std::find_if(kFields.begin(), kFields.end(),
                                     [&](const auto& row) { return row.first == key; });
    Need(field != kFields.end(), "a window has no ", Quoted(key));
    scanner.Expect("=");
    const std::vector<Shape> dimensions = ScanByDimension(scanner);
    Need(window.empty() || window.size() == dimensions.size(),
         "the parts of its window differ in rank");
    window.resize(dimensions.size());
    for (size_t i = 0; i < window.size(); ++i) {
      window[i].*field->second = dimensions[i].front();
      if (key == "pad") window[i].high = dimensions[i].back();
    }
  }
  return window;
}

ConvolutionSpec ReadConvolution(const HloAttributes& attributes, const HloInstruction& op) {
  const std::string_view labels = attributes.Text("dim_labels");
  const size_t joint = labels.find('_');
  const size_t arrow = labels.find("->");
  Need(joint < arrow && arrow != std::string_view::npos && labels.size() < 64,
       "its dim_labels are not like b01f_01io->b01f");
  return {OrderOf(labels.substr(0, joint), "b", "f"),
          OrderOf(labels.substr(joint + 1, arrow - joint - 1), "", "io"),
          OrderOf(labels.substr(arrow + 2), "b", "f"),
          ReadWindow(attributes, op),
          attributes.Integer("feature_group_count", 1),
          attributes.Integer("batch_group_count", 1)};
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
    return {.flops = static_cast<double>(NumberAfter(block, "flops").value_or(0)),
            .bytes = NumberAfter(block, "bytes_accessed"),
            .is_heavy = true};
  }
  const std::optional<double> flops = LibraryFlops(flow, node);
  return {.flops = flops.value_or(0), .is_heavy = flops.has_value()};
}

}  // namespace podsim
