// Resizing images of [batch, height, width, channels]. Every method is a weighted sum along the
// height and then along the width, so its gradient is the same sums with each weight turned around.
// Places are worked out in f32, as in TensorFlow, since their rounding decides which pixels count.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

// What one pixel of the original adds to one of the resized image, along one axis.
struct ResizeTap {
  int64_t resized;
  int64_t original;
  double weight;
};
using ResizeTaps = std::vector<ResizeTap>;

struct ResizedAxis {
  // 0 for the height, and 1 for the width.
  size_t number;
  int64_t original;
  int64_t resized;
};

// Gives the taps of one pixel of the resized image.
using ResizeMethod = ResizeTaps (*)(Op, const ResizedAxis&, int64_t pixel);

bool HasHalfPixelCenters(Op op) { return op.attrs.Flag("half_pixel_centers").value_or(false); }
bool AlignsCorners(Op op) { return op.attrs.Flag("align_corners").value_or(false); }

// Where the pixel lies in the original, counted from the original's edge or else its first pixel.
float PlaceInOriginal(Op op, const ResizedAxis& axis, int64_t pixel) {
  const int64_t ends = AlignsCorners(op) && axis.resized > 1 ? 1 : 0;
  const float scale =
      static_cast<float>(axis.original - ends) / static_cast<float>(axis.resized - ends);
  return (static_cast<float>(pixel) + (HasHalfPixelCenters(op) ? 0.5F : 0.0F)) * scale;
}

int64_t ClampedPixel(float place, const ResizedAxis& axis) {
  const float inside = std::clamp(place, 0.0F, static_cast<float>(axis.original));
  return std::min(static_cast<int64_t>(inside), axis.original - 1);
}

ResizeTaps Normalized(ResizeTaps taps) {
  constexpr double kLeastTotal = 1000.0 * std::numeric_limits<float>::min();
  double total = 0;
  for (const ResizeTap& tap : taps) total += tap.weight;
  if (std::fabs(total) < kLeastTotal) return {};
  for (ResizeTap& tap : taps) tap.weight /= total;
  return taps;
}

ResizeTaps NearestTaps(Op op, const ResizedAxis& axis, int64_t pixel) {
  const float place = PlaceInOriginal(op, axis, pixel);
  return {{pixel, ClampedPixel(AlignsCorners(op) ? std::round(place) : place, axis), 1}};
}

ResizeTaps BilinearTaps(Op op, const ResizedAxis& axis, int64_t pixel) {
  const float place = PlaceInOriginal(op, axis, pixel) - (HasHalfPixelCenters(op) ? 0.5F : 0.0F);
  const double beyond = place - std::floor(place);
  return {{pixel, ClampedPixel(std::floor(place), axis), 1 - beyond},
          {pixel, ClampedPixel(std::ceil(place), axis), beyond}};
}

// Keys's cubic, whose slope at a distance of 1 is `a`.
double CubicWeight(double x, double a) {
  if (x >= 2) return 0;
  return x < 1 ? (((a + 2) * x) - (a + 3)) * x * x + 1 : a * (x - 1) * (x - 2) * (x - 2);
}

// With half-pixel centers, taps outside the image are dropped. Without, they move to its edge.
ResizeTaps BicubicTaps(Op op, const ResizedAxis& axis, int64_t pixel) {
  constexpr float kTableSteps = 1024;
  const bool is_centered = HasHalfPixelCenters(op);
  const float place = PlaceInOriginal(op, axis, pixel) - (is_centered ? 0.5F : 0.0F);
  const double beyond = std::nearbyint((place - std::floor(place)) * kTableSteps) / kTableSteps;
  ResizeTaps taps;
  for (const float offset : {-1.0F, 0.0F, 1.0F, 2.0F}) {
    const float wanted = std::floor(place) + offset;
    const int64_t source = ClampedPixel(wanted, axis);
    if (is_centered && static_cast<float>(source) != wanted) continue;
    taps.push_back(
        {pixel, source, CubicWeight(std::fabs(offset - beyond), is_centered ? -0.5 : -0.75)});
  }
  return Normalized(std::move(taps));
}

struct SamplingKernel {
  std::string_view name;
  float radius;
  double (*weight)(double distance, double radius);
};

double LanczosWeight(double x, double radius) {
  constexpr double kNearZero = 1e-3;
  const double angle = std::numbers::pi * x;
  if (x > radius) return 0;
  return x <= kNearZero ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

double MitchellWeight(double x, double radius) {
  if (x >= radius) return 0;
  return x < 1 ? ((((21 * x) - 36) * x * x) + 16) / 18 : (2 - x) * (2 - x) * (8 - (7 * x)) / 18;
}

constexpr auto kSamplingKernels = std::to_array<SamplingKernel>({
    {"lanczos1", 1, LanczosWeight},
    {"lanczos3", 3, LanczosWeight},
    {"lanczos5", 5, LanczosWeight},
    {"gaussian", 1.5,
     [](double x, double radius) { return x < radius ? std::exp(-2 * x * x) : 0; }},
    {"triangle", 1, [](double x, double radius) { return std::max(radius - x, 0.0); }},
    {"keyscubic", 2, [](double x, double) { return CubicWeight(x, -0.5); }},
    {"mitchellcubic", 2, MitchellWeight},
});

// Inputs 2 and 3 are the scale and the translation. Antialiasing widens a kernel that shrinks.
ResizeTaps SampledTaps(Op op, const ResizedAxis& axis, int64_t pixel) {
  const std::string name = op.attrs.Text("kernel_type").value_or("lanczos3");
  const auto* kernel = std::ranges::find(kSamplingKernels, name, &SamplingKernel::name);
  if (kernel == kSamplingKernels.end())
    TfOp::Unsupported(Cat("podsim has no kernel for the kernel_type ", Quoted(name)));
  for (const size_t i : {2, 3}) NeedShape(op.in(i), {2});
  const float step = 1 / static_cast<float>(op.in(2).ToDoubles()[axis.number]);
  const auto shift = static_cast<float>(op.in(3).ToDoubles()[axis.number]);
  Need(step > 0 && std::isfinite(step * shift), "its scale must be positive and finite");
  const float widening = op.attrs.Flag("antialias").value_or(true) ? std::max(step, 1.0F) : 1;
  const float center = ((static_cast<float>(pixel) + 0.5F) * step) - (step * shift);
  if (center < 0 || center > static_cast<float>(axis.original)) return {};
  const float reach = kernel->radius * widening;
  const int64_t last = ClampedPixel(std::floor(center + reach - 0.5F), axis);
  ResizeTaps taps;
  for (int64_t source = ClampedPixel(std::ceil(center - reach - 0.5F), axis); source <= last;
       ++source) {
    const float distance = std::fabs(static_cast<float>(source) + 0.5F - center) * (1 / widening);
    taps.push_back({pixel, source, kernel->weight(distance, kernel->radius)});
  }
  return Normalized(std::move(taps));
}

// It gives f64.
Tensor ResizeAlong(Op op, ResizeMethod method, const Tensor& image, const ResizedAxis& axis,
                   bool is_gradient) {
  const int64_t from_size = is_gradient ? axis.resized : axis.original;
  const int64_t to_size = is_gradient ? axis.original : axis.resized;
  Shape shape = image.shape();
  shape[axis.number + 1] = to_size;
  const Tensor blank = Blank(DType::kF64, shape);
  const int64_t stride = StridesOf(shape)[axis.number + 1];
  const int64_t lines = axis.number == 0 ? shape[0] : shape[0] * shape[1];
  const std::vector<double> values = image.ToDoubles();
  std::vector<double> sums(CountWithinLimit(blank));
  for (int64_t pixel = 0; pixel < axis.resized && !sums.empty(); ++pixel) {
    for (const ResizeTap& tap : method(op, axis, pixel)) {
      for (int64_t line = 0; line < lines; ++line) {
        const int64_t from = (line * from_size) + (is_gradient ? tap.resized : tap.original);
        const int64_t to = (line * to_size) + (is_gradient ? tap.original : tap.resized);
        for (int64_t i = 0; i < stride; ++i)
          sums[(to * stride) + i] += tap.weight * values[(from * stride) + i];
      }
    }
  }
  return WithReals(blank, sums);
}

// Takes input 0 to that height and width.
Tensors ResizeTo(Op op, ResizeMethod method, const Shape& size, bool is_gradient) {
  const Shape& shape = op.in(0).shape();
  Need(shape.size() == 4 && size.size() == 2, "it needs images, and a height and a width");
  Need(std::min({shape[1], shape[2], size[0], size[1]}) > 0, "a height or a width is not positive");
  Need(!AlignsCorners(op) || !HasHalfPixelCenters(op),
       "it cannot have both align_corners and half_pixel_centers");
  const Tensor blank = Blank(op.dtype, {shape[0], size[0], size[1], shape[3]});
  if (!AllHaveValues(op.inputs) || !op.Fills(blank.shape())) return {blank};
  Tensor image = op.in(0);
  for (const size_t number : {0, 1}) {
    ResizedAxis axis{number, shape[number + 1], size[number]};
    if (is_gradient) std::swap(axis.original, axis.resized);
    image = ResizeAlong(op, method, image, axis, is_gradient);
  }
  return {Convert(image, op.dtype)};
}

template <ResizeMethod kMethod>
Tensors ResizeImages(Op op) {
  return ResizeTo(op, kMethod, op.Vector(1), /*is_gradient=*/false);
}

template <ResizeMethod kMethod>
Tensors ResizeGradient(Op op) {
  const Shape& original = op.in(1).shape();
  Need(original.size() == 4, "its original must be images");
  return ResizeTo(op, kMethod, {original[1], original[2]}, /*is_gradient=*/true);
}

constexpr auto kResizeKernels = std::to_array<TfKernel>({
    {"ResizeNearestNeighbor", kPlain, ResizeImages<NearestTaps>},
    {"ResizeNearestNeighborGrad", kPlain,
     [](Op op) { return ResizeTo(op, NearestTaps, op.Vector(1), /*is_gradient=*/true); }},
    {"ResizeBilinear", kPlain, ResizeImages<BilinearTaps>},
    {"ResizeBilinearGrad", kPlain, ResizeGradient<BilinearTaps>},
    {"ResizeBicubic", kPlain, ResizeImages<BicubicTaps>},
    {"ResizeBicubicGrad", kPlain, ResizeGradient<BicubicTaps>},
    {"ScaleAndTranslate", kPlain, ResizeImages<SampledTaps>},
    {"ScaleAndTranslateGrad", kPlain, ResizeGradient<SampledTaps>},
});

}  // namespace

absl::Span<const TfKernel> TfResizeKernels() { return kResizeKernels; }

}  // namespace podsim
