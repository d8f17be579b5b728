#include "podsim/sim/kernels/primitives/window.h"

#include <algorithm>
#include <numeric>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/model/arrays/indexing.h"

namespace podsim {
namespace {

int64_t Dilated(int64_t size, int64_t dilation) {
  const int64_t span = size == 0 ? 0 : SaturatingAdd(SaturatingMultiply(size - 1, dilation), 1);
  Need(span <= limits::kElements, "a dilation is too large");
  return span;
}

}  // namespace

std::optional<int64_t> WindowDimension::Landing(int64_t output, int64_t tap,
                                                int64_t input_size) const {
  const int64_t at = (output * stride) + (tap * window_dilation) - low;
  if (at < 0 || at % input_dilation != 0 || at / input_dilation >= input_size) return std::nullopt;
  return at / input_dilation;
}

// For each tap, the outputs that reach the input form one range, in which every `period`th misses
// the holes. So it finds the first of those and divides. Past the limits it gives an upper bound.
double WindowDimension::CountLandings(int64_t input_size, int64_t output_size) const {
  constexpr int64_t kMostCounted = 1 << 20;
  if (size > kMostCounted) return static_cast<double>(size) * static_cast<double>(output_size);
  // Whether a position falls in a hole repeats with this period.
  const int64_t period = input_dilation / std::gcd(stride, input_dilation);
  constexpr int64_t kMostTried = 16 * kMostCounted;
  const bool is_exact = SaturatingMultiply(size, std::min(period, output_size)) <= kMostTried;
  const int64_t span = Dilated(input_size, input_dilation);
  double count = 0;
  for (int64_t tap = 0; tap < size; ++tap) {
    const int64_t shift = (tap * window_dilation) - low;
    int64_t first = CeilDivide(std::max<int64_t>(-shift, 0), stride);
    const int64_t end =
        std::min(output_size, CeilDivide(std::max<int64_t>(span - shift, 0), stride));
    const int64_t tried = std::min(end, first + period);
    while (is_exact && first < tried && !Landing(first, tap, input_size)) ++first;
    if (first < tried) count += static_cast<double>(CeilDivide(end - first, period));
  }
  return count;
}

Shape WindowedShape(const Shape& input, const Window& window) {
  Need(window.size() == input.size(), "the window has ", window.size(), " dimensions, and needs ",
       input.size());
  Shape output;
  for (size_t i = 0; i < input.size(); ++i) {
    const WindowDimension& w = window[i];
    Need(std::min({w.size + 1, w.stride, w.input_dilation, w.window_dilation}) >= 1,
         "a window's stride or dilation is below 1");
    const int64_t room =
        w.low + Dilated(input[i], w.input_dilation) + w.high - Dilated(w.size, w.window_dilation);
    output.push_back(room < 0 ? 0 : (room / w.stride) + 1);
  }
  return output;
}

void ForEachLanding(const Shape& input, const Window& window,
                    const std::function<void(int64_t, int64_t, int64_t)>& visit) {
  const Shape output = WindowedShape(input, window);
  Shape sizes;
  for (const WindowDimension& dimension : window) sizes.push_back(dimension.size);
  if (Product(output) == 0 || Product(sizes) == 0) return;
  Shape at(output.size());
  Shape tap(output.size());
  int64_t position = 0;
  do {
    do {
      int64_t flat_tap = 0;
      int64_t flat_input = 0;
      size_t i = 0;
      for (; i < window.size(); ++i) {
        const std::optional<int64_t> landing = window[i].Landing(at[i], tap[i], input[i]);
        if (!landing) break;
        const int64_t own_tap = window[i].reversal != 0 ? sizes[i] - 1 - tap[i] : tap[i];
        flat_tap = (flat_tap * sizes[i]) + own_tap;
        flat_input = (flat_input * input[i]) + *landing;
      }
      if (i == window.size()) visit(position, flat_tap, flat_input);
    } while (NextIndex(sizes, tap));
    ++position;
  } while (NextIndex(output, at));
}

}  // namespace podsim
