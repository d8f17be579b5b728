// A window that slides over an array, for convolutions and pooling.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "podsim/sim/model/tensor.h"

namespace podsim {

struct WindowDimension {
  // Where a tap of an output position lands in the input. Empty in the padding, or in a hole.
  std::optional<int64_t> Landing(int64_t output, int64_t tap, int64_t input_size) const;
  // The pairs of an output position and a tap that land on an element.
  double CountLandings(int64_t input_size, int64_t output_size) const;

  int64_t size = 1;
  int64_t stride = 1;
  int64_t low = 0;
  int64_t high = 0;
  int64_t input_dilation = 1;
  int64_t window_dilation = 1;
  int64_t reversal = 0;
};
using Window = std::vector<WindowDimension>;

Shape WindowedShape(const Shape& input, const Window& window);

// Calls `visit(output, tap, input)` with flat positions, in row-major order of outputs and then of
// taps. A reversed dimension numbers its taps from the end.
void ForEachLanding(const Shape& input, const Window& window,
                    const std::function<void(int64_t, int64_t, int64_t)>& visit);

}  // namespace podsim
