// Convolutions and pools over one to three spatial axes. A gradient has the FLOPs of its forward
// op.

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/kernels/primitives/window.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

// The axes of the batch, of space, and of the channels.
Shape ImageOrder(Op op, size_t rank) {
  Shape order = Others({}, rank);
  if (op.IsChannelsFirst()) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape PerAxis(Op op, std::string_view name, size_t rank) {
  Shape numbers = op.attrs.Integers(name).value_or(Shape());
  if (name == "dilations" && numbers.empty()) numbers.assign(rank, 1);
  const auto is_valid = [](int64_t number) { return number >= 1 && number <= INT_MAX; };
  Need(numbers.size() == rank && std::ranges::all_of(numbers, is_valid), "its ", name, " must be ",
       rank, " positive numbers");
  return numbers;
}

// Over all axes, in the order of the data.
Window WindowOver(Op op, const Shape& image, const Shape& sizes, const Shape& dilations) {
  const size_t rank = sizes.size();
  Need(image.size() == rank, "its input must have ", rank, " axes");
  const std::string padding = op.attrs.Text("padding").value_or("");
  const Shape edges = op.attrs.Integers("explicit_paddings").value_or(Shape());
  Need(padding == "EXPLICIT" ? edges.size() == 2 * rank
                             : (padding == "SAME" || padding == "VALID") && edges.empty(),
       "its padding must be SAME or VALID, or else EXPLICIT with ", 2 * rank, " explicit_paddings");
  const Shape strides = PerAxis(op, "strides", rank);
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    WindowDimension axis{.size = sizes[i], .stride = strides[i], .window_dilation = dilations[i]};
    const int64_t span = SaturatingMultiply(std::max<int64_t>(axis.size - 1, 0), dilations[i]);
    Need(span < limits::kElements, "its window is too large");
    if (padding == "SAME") {
      const int64_t last_start = (CeilDivide(image[i], axis.stride) - 1) * axis.stride;
      const int64_t missing = std::max<int64_t>(0, last_start + span + 1 - image[i]);
      axis.low = missing / 2;
      axis.high = missing - axis.low;
    } else if (padding == "EXPLICIT") {
      axis.low = edges[2 * i];
      axis.high = edges[(2 * i) + 1];
    }
    const bool has_valid_edges =
        std::min(axis.low, axis.high) >= 0 && std::max(axis.low, axis.high) < limits::kElements;
    // The batch may be empty.
    const bool fits = padding == "SAME" || i == 0 || image[i] + axis.low + axis.high > span;
    Need(has_valid_edges && fits, "its window does not fit in axis ", i);
    window.push_back(axis);
  }
  const Shape order = ImageOrder(op, rank);
  for (const int64_t i : {order.front(), order.back()}) {
    Need(padding != "EXPLICIT" || window[i].low + window[i].high == 0,
         "it cannot pad the batch or the channels");
  }
  return window;
}

enum class Filter : uint8_t { k2D, k3D, kDepthwise };

// A depthwise filter is that of a grouped convolution, with a group for each input channel.
Shape GroupedFilter(Filter kind, const Shape& filter) {
  const size_t rank = kind == Filter::k3D ? 5 : 4;
  Need(filter.size() == rank && filter[rank - 2] > 0, "its filter must have ", rank,
       " axes, and some input channels");
  if (kind != Filter::kDepthwise) return filter;
  return {filter[0], filter[1], 1, SaturatingMultiply(filter[2], filter[3])};
}

ConvolutionSpec SpecOf(Op op, const Shape& image, const Shape& filter) {
  const size_t rank = filter.size();
  const Shape order = ImageOrder(op, rank);
  const Shape taps = Joined(Joined({1}, {filter.begin(), filter.end() - 2}), {1});
  const Window window =
      WindowOver(op, image, Pick(taps, InverseOrder(order)), PerAxis(op, "dilations", rank));
  for (const int64_t i : {order.front(), order.back()}) {
    Need(window[i].stride == 1 && window[i].window_dilation == 1,
         "it cannot stride or dilate over the batch or the channels");
  }
  ConvolutionSpec spec{.input = order, .kernel = Others({}, rank), .output = order};
  for (size_t i = 1; i + 1 < rank; ++i) spec.window.push_back(window[order[i]]);
  spec.feature_groups = std::max<int64_t>(1, image[order.back()] / filter[rank - 2]);
  op.flops = ConvolutionFlops(image, filter, spec);
  return spec;
}

enum class Pass : uint8_t { kForward, kInputGradient, kFilterGradient };

// Each pass of a convolution is an implicit matrix product for each group. Groups of one channel
// would leave the matrix units idle, so the libraries' depthwise kernels do not use them.
void TimeAsProduct(Op op, Pass pass, const ConvolutionSpec& spec, const Shape& image,
                   const Shape& filter, const Tensor& output) {
  const int64_t taps = Product(Shape(filter.begin(), filter.end() - 2));
  const int64_t inputs = filter[filter.size() - 2];
  const int64_t outputs = filter.back() / spec.feature_groups;
  if (inputs == 1 && spec.feature_groups > 1) return;
  const Shape pixel_axes(spec.input.begin(), spec.input.end() - 1);
  const int64_t pixels = Product(Pick(output.shape(), pixel_axes));
  const Precision precision = PrecisionOf(output.dtype());
  switch (pass) {
    case Pass::kForward:
      op.shape = KernelShape::Product(precision, pixels, outputs, SaturatingMultiply(taps, inputs));
      break;
    case Pass::kInputGradient:
      op.shape = KernelShape::Product(precision, Product(Pick(image, pixel_axes)), inputs,
                                      SaturatingMultiply(taps, outputs));
      break;
    case Pass::kFilterGradient:
      op.shape = KernelShape::Product(precision, SaturatingMultiply(taps, inputs), outputs, pixels);
      break;
  }
}

Tensor Convolve(Op op, Filter kind, const Tensor& image, const Tensor& filter,
                Pass pass = Pass::kForward) {
  const Shape grouped = GroupedFilter(kind, filter.shape());
  const ConvolutionSpec spec = SpecOf(op, image.shape(), grouped);
  Need(kind != Filter::kDepthwise || spec.feature_groups == filter.shape()[2],
       "its input and its filter differ in their channels");
  Tensor output = Convolution(image, Reshape(filter, grouped), spec, image.dtype());
  TimeAsProduct(op, pass, spec, image.shape(), grouped, output);
  return output;
}

template <Filter kKind>
Tensors Forward(Op op) {
  return {Convolve(op, kKind, op.in(0), op.in(1))};
}

// The op Conv, which takes its rank from its filter.
Tensors ConvolveAnyRank(Op op) {
  if (op.attrs.Integer("batch_dims").value_or(1) != 1)
    TfOp::Unsupported("podsim has no kernel for its batch_dims");
  const Shape& filter = op.in(1).shape();
  const Filter kind = filter.size() == 5 ? Filter::k3D : Filter::k2D;
  const ConvolutionSpec spec = SpecOf(op, op.in(0).shape(), GroupedFilter(kind, filter));
  Need(spec.feature_groups == op.attrs.Integer("groups").value_or(1),
       "its groups do not suit the channels of its input and its filter");
  return {Convolve(op, kind, op.in(0), op.in(1))};
}

Tensors FusedConv2D(Op op) {
  if (op.attrs.Text("filter_format").value_or("HWIO") != "HWIO")
    TfOp::Unsupported("podsim has no kernel for its filter_format");
  return {Convolve(op, Filter::k2D, WithoutValues(op.in(0)), op.in(1))};
}

// Some gradient ops take an operand of the forward op, and others take only its sizes.
enum class Given : uint8_t { kSizes, kTensor };

Tensor OperandOf(Op op, size_t input, Given given) {
  return Blank(op.in(2).dtype(), given == Given::kSizes ? op.Vector(input) : op.in(input).shape());
}

// The sizes of a two-dimensional input may be just its height and width.
Tensor ImageOfGradient(Op op, Filter kind, Given given) {
  Tensor image = OperandOf(op, 0, given);
  if (kind != Filter::k2D || image.shape().size() != 2 || op.in(2).shape().size() != 4)
    return image;
  const int64_t channels = GroupedFilter(kind, op.in(1).shape())[2];
  const Shape sizes = {op.in(2).shape()[0], image.shape()[0], image.shape()[1], channels};
  return Blank(image.dtype(), Pick(sizes, InverseOrder(ImageOrder(op, 4))));
}

// The input pixels from an axis's first window to its last.
int64_t StridedSpan(int64_t outputs, const WindowDimension& axis) {
  return outputs == 0 ? 0 : ((outputs - 1) * axis.stride) + 1;
}

// It is a convolution of the slope, spread out by the strides, with the filter turned around and
// with each group's input and output channels swapped.
Tensor SlopeOfImage(ConvolutionSpec spec, const Shape& image, const Tensor& filter,
                    const Tensor& slope) {
  for (size_t i = 0; i < spec.window.size(); ++i) {
    const WindowDimension axis = spec.window[i];
    const int64_t at = spec.input[i + 1];
    spec.window[i] = {.size = axis.size,
                      .low = ((axis.size - 1) * axis.window_dilation) - axis.low,
                      .high = image[at] + axis.low - StridedSpan(slope.shape()[at], axis),
                      .input_dilation = axis.stride,
                      .window_dilation = axis.window_dilation,
                      .reversal = 1};
  }
  const Shape taps(filter.shape().begin(), filter.shape().end() - 2);
  const int64_t groups = spec.feature_groups;
  const int64_t inputs = filter.shape()[taps.size()];
  const int64_t outputs = filter.shape().back() / groups;
  const Tensor swapped =
      Transpose(Reshape(filter, {Product(taps), inputs, groups, outputs}), {0, 3, 2, 1});
  return Convolution(slope, Reshape(swapped, Joined(taps, {outputs, groups * inputs})), spec,
                     slope.dtype());
}

// It is a convolution of the image with the slope as its filter, which sums over the batch. The
// strides and the dilations change places.
Tensor SlopeOfFilter(const ConvolutionSpec& forward, const Tensor& image, const Tensor& slope) {
  const size_t rank = forward.input.size();
  const Shape space(forward.input.begin() + 1, forward.input.end() - 1);
  const int64_t batch = forward.input.front();
  const int64_t channels = forward.input.back();
  ConvolutionSpec spec{.input = Joined(Joined({channels}, space), {batch}),
                       .kernel = Joined(space, {batch, channels}),
                       .output = Joined({std::ssize(space)}, Others({std::ssize(space)}, rank)),
                       .batch_groups = forward.feature_groups};
  for (size_t i = 0; i < space.size(); ++i) {
    const WindowDimension& axis = forward.window[i];
    const int64_t outputs = slope.shape()[space[i]];
    const int64_t reach = ((axis.size - 1) * axis.window_dilation) + StridedSpan(outputs, axis);
    spec.window.push_back({.size = outputs,
                           .stride = axis.window_dilation,
                           .low = axis.low,
                           .high = reach - image.shape()[space[i]] - axis.low,
                           .window_dilation = axis.stride});
  }
  return Convolution(image, slope, spec, image.dtype());
}

template <Filter kKind, Given kGiven>
Tensors InputGradient(Op op) {
  const Tensor image = ImageOfGradient(op, kKind, kGiven);
  const Tensor& slope = op.in(2);
  NeedShape(slope, Convolve(op, kKind, image, op.in(1), Pass::kInputGradient).shape());
  if (!AllHaveValues({op.in(1), slope}) || !op.Fills(image.shape())) return {image};
  const Tensor filter = Reshape(op.in(1), GroupedFilter(kKind, op.in(1).shape()));
  return {SlopeOfImage(SpecOf(op, image.shape(), filter.shape()), image.shape(), filter, slope)};
}

template <Filter kKind, Given kGiven>
Tensors FilterGradient(Op op) {
  const Tensor filter = OperandOf(op, 1, kGiven);
  const Tensor& image = op.in(0);
  const Tensor& slope = op.in(2);
  NeedShape(slope,
            Convolve(op, kKind, WithoutValues(image), filter, Pass::kFilterGradient).shape());
  if (!AllHaveValues({image, slope}) || !op.Fills(filter.shape())) return {filter};
  const ConvolutionSpec spec = SpecOf(op, image.shape(), GroupedFilter(kKind, filter.shape()));
  return {Reshape(SlopeOfFilter(spec, image, slope), filter.shape())};
}

Window PoolWindow(Op op, const Shape& image, size_t rank) {
  return WindowOver(op, image, PerAxis(op, "ksize", rank), Shape(rank, 1));
}

// A maximum over a window starts from the lowest finite number.
Tensor Pool(Op op, std::string_view name, const Tensor& image, size_t rank) {
  const Shape sizes = PerAxis(op, "ksize", rank);
  const Window window = PoolWindow(op, image.shape(), rank);
  if (window[0].size != 1 || window[0].stride != 1)
    TfOp::Unsupported("neither TensorFlow nor podsim pools over the batch");
  const Tensor start = ScalarLike(image, name == "add" ? 0 : LowestOf(image.dtype()));
  Tensor result = ReduceWindow({image}, {start}, window, {FindElementwise(name)})[0];
  op.flops = static_cast<double>(result.element_count()) * static_cast<double>(Product(sizes));
  return result;
}

Tensor Average(Op op, const Tensor& image, size_t rank) {
  Need(op.attrs.Text("padding") != "EXPLICIT", "its padding must be SAME or VALID");
  const Tensor ones = BroadcastTo(ScalarLike(image, 1), image.shape());
  return Map("divide", Pool(op, "add", image, rank), Pool(op, "add", ones, rank));
}

template <size_t kRank>
Tensors MaxPool(Op op) {
  return {Pool(op, "maximum", op.in(0), kRank)};
}

template <size_t kRank>
Tensors AvgPool(Op op) {
  return {Average(op, op.in(0), kRank)};
}

// In two dimensions, the first largest element of each window takes its slope. In three,
// TensorFlow's CPU kernel gives it to every element that is near the result.
template <size_t kRank>
Tensors MaxPoolGradient(Op op) {
  constexpr double kNear = 1e-5;
  const Tensor blank = WithoutValues(op.in(0));
  const Shape pooled = Pool(op, "maximum", blank, kRank).shape();
  for (const size_t i : {1, 2}) NeedShape(op.in(i), pooled);
  if (!AllHaveValues(op.inputs)) return {blank};
  const std::vector<double> image = op.in(0).ToDoubles();
  const std::vector<double> maxima = op.in(1).ToDoubles();
  const std::vector<double> slopes = op.in(2).ToDoubles();
  std::vector<double> sums(image.size());
  Shape winners(slopes.size(), -1);
  const auto visit = [&](int64_t output, int64_t, int64_t input) {
    if (kRank == 5 && std::fabs(image[input] - maxima[output]) < kNear)
      sums[input] += slopes[output];
    int64_t& winner = winners[output];
    if (kRank == 4 && (winner < 0 || image[input] > image[winner])) winner = input;
  };
  ForEachLanding(blank.shape(), PoolWindow(op, blank.shape(), kRank), visit);
  for (size_t output = 0; output < slopes.size(); ++output) {
    if (winners[output] >= 0) sums[winners[output]] += slopes[output];
  }
  return {WithReals(blank, sums)};
}

// The elements of a window share its slope.
template <size_t kRank>
Tensors AvgPoolGradient(Op op) {
  const Tensor blank = Blank(op.in(1).dtype(), op.Vector(0));
  NeedShape(op.in(1), Average(op, blank, kRank).shape());
  if (!op.in(1).has_values() || !op.Fills(blank.shape())) return {blank};
  const Tensor counts = Pool(op, "add", op.Filled(DType::kF64, blank.shape(), 1), kRank);
  const std::vector<double> shares =
      Map("divide", Convert(op.in(1), DType::kF64), counts).ToDoubles();
  std::vector<double> sums(blank.element_count());
  ForEachLanding(blank.shape(), PoolWindow(op, blank.shape(), kRank),
                 [&](int64_t output, int64_t, int64_t input) { sums[input] += shares[output]; });
  return {WithReals(blank, sums)};
}

constexpr auto kWindowKernels = std::to_array<TfKernel>({
    {"Conv", kHeavy, ConvolveAnyRank},
    {"Conv2D", kHeavy, Forward<Filter::k2D>},
    {"_FusedConv2D", kHeavy, FusedConv2D},
    {"Conv2DBackpropInput", kHeavy, InputGradient<Filter::k2D, Given::kSizes>},
    {"Conv2DBackpropInputV2", kHeavy, InputGradient<Filter::k2D, Given::kTensor>},
    {"Conv2DBackpropFilter", kHeavy, FilterGradient<Filter::k2D, Given::kSizes>},
    {"Conv2DBackpropFilterV2", kHeavy, FilterGradient<Filter::k2D, Given::kTensor>},
    {"Conv3D", kHeavy, Forward<Filter::k3D>},
    {"Conv3DBackpropInput", kHeavy, InputGradient<Filter::k3D, Given::kTensor>},
    {"Conv3DBackpropInputV2", kHeavy, InputGradient<Filter::k3D, Given::kSizes>},
    {"Conv3DBackpropFilter", kHeavy, FilterGradient<Filter::k3D, Given::kTensor>},
    {"Conv3DBackpropFilterV2", kHeavy, FilterGradient<Filter::k3D, Given::kSizes>},
    {"DepthwiseConv2dNative", kHeavy, Forward<Filter::kDepthwise>},
    {"DepthwiseConv2dNativeBackpropInput", kHeavy,
     InputGradient<Filter::kDepthwise, Given::kSizes>},
    {"DepthwiseConv2dNativeBackpropFilter", kHeavy,
     FilterGradient<Filter::kDepthwise, Given::kSizes>},
    {"MaxPool", kHeavy, MaxPool<4>},
    {"MaxPool3D", kHeavy, MaxPool<5>},
    {"AvgPool", kHeavy, AvgPool<4>},
    {"AvgPool3D", kHeavy, AvgPool<5>},
    {"MaxPoolGrad", kHeavy, MaxPoolGradient<4>},
    {"MaxPool3DGrad", kHeavy, MaxPoolGradient<5>},
    {"AvgPoolGrad", kHeavy, AvgPoolGradient<4>},
    {"AvgPool3DGrad", kHeavy, AvgPoolGradient<5>},
});

}  // namespace

absl::Span<const TfKernel> TfWindowKernels() { return kWindowKernels; }

}  // namespace podsim
