// The shapes that follow for an op that no kernel has run: podsim has none for it, or the shape of
// some input is not known.

#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// An input of unknown shape is empty. The result is a valid shape, or empty if nothing tells it.
std::optional<Shape> InferOutputShape(std::string_view op, const NodeAttrs& attrs,
                                      const std::vector<std::optional<Tensor>>& inputs,
                                      size_t output);

}  // namespace podsim
