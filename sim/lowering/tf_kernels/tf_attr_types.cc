#include "podsim/sim/lowering/tf_kernels/tf_attr_types.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

constexpr auto kFlagAttrs = std::to_array<std::string_view>(
    {"Truncate", "adj_x", "adj_y", "adjoint", "init", "incompatible_shape_error", "is_training",
     "keep_dims", "transpose_a", "transpose_b", "use_nesterov", "align_corners", "antialias",
     "binary_output", "exclusive", "half_pixel_centers", "reverse", "update_slots"});
constexpr auto kIntegerAttrs = std::to_array<std::string_view>(
    {"axis", "batch_dims", "begin_mask", "ellipsis_mask", "end_mask", "groups", "new_axis_mask",
     "shrink_axis_mask", "block_size"});
constexpr auto kNumberAttrs =
    std::to_array<std::string_view>({"alpha", "epsilon", "exponential_avg_factor"});
constexpr auto kTextAttrs =
    std::to_array<std::string_view>({"data_format", "equation", "filter_format", "padding",
                                     "bad_indices_policy", "fill_mode", "kernel_type"});
constexpr auto kListAttrs = std::to_array<std::string_view>(
    {"dilations", "explicit_paddings", "ksize", "squeeze_dims", "strides"});

// The type that the attr must have and lacks, or empty.
std::string_view LackedType(const NodeAttrs& attrs, std::string_view name) {
  const auto is_among = [&](const auto& names) { return std::ranges::count(names, name) > 0; };
  if (is_among(kFlagAttrs) && !attrs.Flag(name)) return "true or false";
  if (is_among(kIntegerAttrs) && !attrs.Integer(name)) return "an integer";
  if (is_among(kNumberAttrs) && !attrs.Number(name)) return "a number";
  if (is_among(kTextAttrs) && !attrs.Text(name)) return "a string";
  if (is_among(kListAttrs) && !attrs.Integers(name)) return "a list of integers";
  return "";
}

}  // namespace

absl::Status CheckAttrTypes(const Graph& graph, int node) {
  const NodeAttrs attrs(graph, node);
  for (const auto& attr : graph.attrs(node)) {
    const std::string_view name = attr.first;
    const std::string_view type = LackedType(attrs, name);
    if (!type.empty())
      return Refuse(Reason::kInvalidTensor, "its attr ", Quoted(name), " must be ", type);
  }
  return absl::OkStatus();
}

}  // namespace podsim
