#include "podsim/sim/lowering/tf_kernels/tf_attr_types.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/model/graphs/attrs.h"

namespace podsim {
namespace {

constexpr auto kFlagAttrs = std::to_array<std::string_view>(
    {"Truncate", "adj_x", "adj_y", "incompatible_shape_error", "is_training", "keep_dims",
     "transpose_a", "transpose_b", "use_nesterov"});
constexpr auto kIntegerAttrs =
    std::to_array<std::string_view>({"axis", "batch_dims", "begin_mask", "ellipsis_mask",
                                     "end_mask", "groups", "new_axis_mask", "shrink_axis_mask"});
constexpr auto kNumberAttrs = std::to_array<std::string_view>({"alpha", "epsilon"});
constexpr auto kTextAttrs =
    std::to_array<std::string_view>({"data_format", "equation", "filter_format", "padding"});
constexpr auto kListAttrs = std::to_array<std::string_view>(
    {"dilations", "explicit_paddings", "ksize", "squeeze_dims", "strides"});

}  // namespace

void CheckAttrTypes(const Graph& graph, int node) {
  const NodeAttrs attrs(graph, node);
  for (const auto& attr : graph.attrs(node)) {
    const std::string_view name = attr.first;
    const auto is_among = [&](const auto& names) { return std::ranges::count(names, name) > 0; };
    const auto need = [&](bool has_type, std::string_view type) {
      Need(has_type, "its attr ", Quoted(name), " must be ", type);
    };
    if (is_among(kFlagAttrs)) need(attrs.Flag(name).has_value(), "true or false");
    if (is_among(kIntegerAttrs)) need(attrs.Integer(name).has_value(), "an integer");
    if (is_among(kNumberAttrs)) need(attrs.Number(name).has_value(), "a number");
    if (is_among(kTextAttrs)) need(attrs.Text(name).has_value(), "a string");
    if (is_among(kListAttrs)) need(attrs.Integers(name).has_value(), "a list of integers");
  }
}

}  // namespace podsim
