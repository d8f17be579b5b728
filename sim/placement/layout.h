// Chooses NHWC or NCHW for each op that cares, as TensorFlow's layout assignment does:
//
//   Layout layout = *AssignLayout(graph, topology);

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/graph.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

enum class DataFormat : uint8_t { kNhwc, kNchw };
std::string_view NameOf(DataFormat format);

struct LayoutTranspose {
  // Such as "conv:0".
  std::string tensor;
  DataFormat to = DataFormat::kNhwc;
};

struct Layout {
  // Each layout-sensitive node, in the graph's order.
  std::vector<std::pair<int, DataFormat>> formats;
  // An op whose format changes gets a transpose on each image that it takes or gives. They move
  // through element-wise ops and cancel in pairs. These are left, one for each tensor.
  std::vector<LayoutTranspose> transposes;
  // How many there were at first.
  int inserted = 0;
};

absl::StatusOr<Layout> AssignLayout(const Graph& graph, const Topology& topology,
                                    std::optional<DataFormat> force = std::nullopt);

}  // namespace podsim
