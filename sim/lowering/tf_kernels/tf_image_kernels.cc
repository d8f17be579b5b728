// The ops that augment images: projective transforms, and changes of color space.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

// Takes a place along an axis of that size into the image, unless the fill is a constant.
float FoldedPlace(std::string_view fill_mode, float place, int64_t pixels) {
  const auto size = static_cast<float>(pixels);
  const float last = std::max(size - 1, 0.0F);
  if (fill_mode == "CONSTANT" || (place >= 0 && place <= last)) return place;
  if (fill_mode == "REFLECT" && pixels > 1) {
    place = std::fmod(place, 2 * size);
    if (place < -size) place += 2 * size;
    if (place < 0) place = -place - 1;
    if (place >= size) place = (2 * size) - place - 1;
  } else if (fill_mode == "WRAP" && pixels > 1) {
    // TensorFlow counts the turns in lengths that are one pixel short.
    place -= size * (std::trunc(place / last) - (place < 0 ? 1.0F : 0.0F));
  }
  return std::clamp(place, 0.0F, last);
}

// Reads images between their pixels, and a constant outside them.
struct ImageSampler {
  double Pixel(int64_t image, float y, float x, int64_t channel) const {
    const bool is_inside =
        y >= 0 && y < static_cast<float>(shape[1]) && x >= 0 && x < static_cast<float>(shape[2]);
    if (!is_inside) return fill;
    const int64_t row = (image * shape[1]) + static_cast<int64_t>(y);
    return values[(((row * shape[2]) + static_cast<int64_t>(x)) * shape[3]) + channel];
  }

  double At(int64_t image, float y, float x, int64_t channel) const {
    if (is_nearest) return Pixel(image, std::round(y), std::round(x), channel);
    const float top = std::floor(y);
    const float left = std::floor(x);
    const auto along = [&](float row) {
      return ((left + 1 - x) * Pixel(image, row, left, channel)) +
             ((x - left) * Pixel(image, row, left + 1, channel));
    };
    return ((top + 1 - y) * along(top)) + ((y - top) * along(top + 1));
  }

  Shape shape;
  std::vector<double> values;
  double fill = 0;
  bool is_nearest = false;
};

// A transform is a 3 by 3 matrix without its last 1. It takes a pixel of the result to the input.
Tensors ProjectiveTransform(Op op) {
  constexpr int64_t kParameters = 8;
  const Shape& shape = op.in(0).shape();
  const Shape size = op.Vector(2);
  Need(shape.size() == 4 && size.size() == 2 && std::min(size[0], size[1]) > 0,
       "it needs images, and a positive height and width");
  const bool shares_transform = op.in(1).element_count() == kParameters;
  NeedShape(op.in(1), {shares_transform ? 1 : shape[0], kParameters});
  NeedShape(op.in(3), {});
  const std::string method = op.attrs.Text("interpolation").value_or("");
  const std::string mode = op.attrs.Text("fill_mode").value_or("CONSTANT");
  Need(method == "NEAREST" || method == "BILINEAR", "there is no interpolation ", Quoted(method));
  Need(mode == "CONSTANT" || mode == "NEAREST" || mode == "REFLECT" || mode == "WRAP",
       "there is no fill_mode ", Quoted(mode));
  const Tensor blank = Blank(op.in(0).dtype(), {shape[0], size[0], size[1], shape[3]});
  if (!AllHaveValues(op.inputs) || !op.Fills(blank.shape())) return {blank};

  const ImageSampler sampler{shape, op.in(0).ToDoubles(),
                             Convert(op.in(3), blank.dtype()).ToDoubles()[0], method == "NEAREST"};
  const std::vector<double> wide = op.in(1).ToDoubles();
  const std::vector<float> transforms(wide.begin(), wide.end());
  std::vector<double> results(CountWithinLimit(blank));
  Shape index(4);
  for (double& result : results) {
    const float* t = &transforms[shares_transform ? 0 : index[0] * kParameters];
    const auto y = static_cast<float>(index[1]);
    const auto x = static_cast<float>(index[2]);
    const float depth = (t[6] * x) + (t[7] * y) + 1;
    const float from_x = FoldedPlace(mode, ((t[0] * x) + (t[1] * y) + t[2]) / depth, shape[2]);
    const float from_y = FoldedPlace(mode, ((t[3] * x) + (t[4] * y) + t[5]) / depth, shape[1]);
    result = depth == 0 ? sampler.fill : sampler.At(index[0], from_y, from_x, index[3]);
    NextIndex(blank.shape(), index);
  }
  return {WithReals(blank, results)};
}

using PixelColor = std::array<double, 3>;

// A hue is a share of a turn, in which red, green and blue lie a third apart.
PixelColor HsvOf(double red, double green, double blue) {
  const double value = std::max({red, green, blue});
  const double range = value - std::min({red, green, blue});
  double sixths = 4 + ((red - green) / range);
  if (green == value) sixths = 2 + ((blue - red) / range);
  if (red == value) sixths = (green - blue) / range;
  const double hue = range > 0 ? sixths / 6 : 0;
  return {hue < 0 ? hue + 1 : hue, value > 0 ? range / value : 0, value};
}

PixelColor RgbOf(double hue, double saturation, double value) {
  const auto shade = [&](double pure) {
    return (1 - saturation + (saturation * std::clamp(pure, 0.0, 1.0))) * value;
  };
  const double sixths = 6 * hue;
  return {shade(std::fabs(sixths - 3) - 1), shade(2 - std::fabs(sixths - 2)),
          shade(2 - std::fabs(sixths - 4))};
}

template <PixelColor (*kConvert)(double, double, double)>
Tensors ConvertColors(Op op) {
  const Tensor& images = op.in(0);
  Need(!images.shape().empty() && images.shape().back() == 3, "its last axis must have 3 channels");
  if (!images.has_values()) return {images};
  std::vector<double> values = images.ToDoubles();
  for (auto pixel = values.begin(); pixel != values.end(); pixel += 3)
    std::ranges::copy(kConvert(pixel[0], pixel[1], pixel[2]), pixel);
  return {WithReals(images, values)};
}

constexpr auto kImageKernels = std::to_array<TfKernel>({
    {"ImageProjectiveTransformV3", kPlain, ProjectiveTransform},
    {"RGBToHSV", kPlain, ConvertColors<HsvOf>},
    {"HSVToRGB", kPlain, ConvertColors<RgbOf>},
});

}  // namespace

absl::Span<const TfKernel> TfImageKernels() { return kImageKernels; }

}  // namespace podsim
