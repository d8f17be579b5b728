// Recipes for convolutions, pools and the ops on images.
#include <algorithm>
#include <array>
#include <vector>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/kernel_case.h"

namespace podsim {
namespace {
namespace image_recipes {

// The sizes of a window that slides over an image, in the format NHWC.
struct Sliding {
  Shape image;
  Shape taps;
  Shape result;
};

// Sets the op's strides and padding too. TensorFlow's CPU has dilated kernels only for a plain
// convolution, and a depthwise one takes only equal strides.
Sliding DrawSliding(KernelCase& c, int rank) {
  Draft& draft = c.draft();
  const bool may_dilate = c.Is("Conv2D") || (c.Is("Conv") && rank == 2);
  const bool may_pad_explicitly = rank == 2 && !c.Has("Avg");
  const std::string padding =
      may_pad_explicitly && draft.Chance(25) ? "EXPLICIT" : draft.Pick({"VALID", "SAME"});
  // Once the stride passes the size of the window, these pad by a negative amount on a CPU.
  const bool pads_negatively = padding == "SAME" && rank == 3 && !c.Has("Backprop");
  Sliding sliding;
  Shape strides;
  Shape dilations;
  Shape edges;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t taps = draft.Between(1, 3);
    const int longest_stride = pads_negatively ? static_cast<int>(taps) : 3;
    strides.push_back(c.Has("Depthwise") && axis > 0 ? strides[0]
                                                     : draft.Between(1, longest_stride));
    dilations.push_back(may_dilate ? draft.Between(1, 2) : 1);
    const int64_t reach = ((taps - 1) * dilations.back()) + 1;
    const int64_t size = reach + draft.Below(4);
    const int64_t bound = padding == "EXPLICIT" ? taps : 1;
    edges.insert(edges.end(), {draft.Below(bound), draft.Below(bound)});
    const int64_t padded = size + edges[edges.size() - 2] + edges.back();
    sliding.image.push_back(size);
    sliding.taps.push_back(taps);
    sliding.result.push_back(
        CeilDivide(padding == "SAME" ? size : padded - reach + 1, strides.back()));
  }
  c.Attr("strides", Shape{1} + strides + Shape{1});
  c.Attr("padding", padding);
  if (may_dilate) c.Attr("dilations", Shape{1} + dilations + Shape{1});
  if (padding == "EXPLICIT") c.Attr("explicit_paddings", Shape{0, 0} + edges + Shape{0, 0});
  return sliding;
}

void Convolution(KernelCase& c) {
  const bool has_depth = c.Has("3D") || (c.Is("Conv") && c.draft().Chance(30));
  const Sliding sliding = DrawSliding(c, has_depth ? 3 : 2);
  const Shape batch = {c.draft().Between(1, 2)};
  const int64_t groups = c.Is("Conv2D") ? c.draft().Between(1, 2) : 1;
  const int64_t features = c.draft().Between(1, 3);
  const int64_t outputs = groups * c.draft().Between(1, 3);
  const Shape image = batch + sliding.image + Shape{groups * features};
  const Shape filter = sliding.taps + Shape{features, outputs};
  // The first gradients in 3D, and the second in 2D, take a tensor where the others take its shape.
  const bool takes_sizes = c.Has("3D") == c.Has("V2");
  // TensorFlow has removed the first in 3D, and has no kernels for the second in 2D.
  if (c.Has("Backprop") && !c.Has("Depthwise") && !takes_sizes) c.KeepAlone();
  const auto add = [&](const Shape& shape, const char* role) {
    if (c.Has(role) && takes_sizes) {
      c.Integers(shape);
    } else {
      c.Data(shape);
    }
  };
  add(image, "BackpropInput");
  add(filter, "BackpropFilter");
  if (c.Has("Backprop"))
    c.Data(batch + sliding.result + Shape{c.Has("Depthwise") ? features * outputs : outputs});
  c.AllowRounding();
}

void FusedConvolution(KernelCase& c) {
  const Sliding sliding = DrawSliding(c, 2);
  c.NextDType({DType::kF32});
  c.Data(Shape{1} + sliding.image + Shape{2});
  c.Data(sliding.taps + Shape{2, 3});
  c.Data({3});
  c.Attr("num_args", 1);
  c.Attr("num_host_args", 0);
  c.Attr("fused_ops", std::vector{"BiasAdd"});
  c.FetchOnlyShapes();
}

void Pool(KernelCase& c) {
  const Sliding sliding = DrawSliding(c, c.Has("3D") ? 3 : 2);
  c.Attr("ksize", Shape{1} + sliding.taps + Shape{1});
  const Shape ends = c.Sizes(2);
  const Shape image = Shape{ends[0]} + sliding.image + Shape{ends[1]};
  const Shape result = Shape{ends[0]} + sliding.result + Shape{ends[1]};
  if (c.Has("Avg") && c.Has("Grad")) {
    c.Integers(image);
  } else if (c.Has("Grad")) {
    // `MaxPool` takes fewer dtypes than its gradient does.
    using enum DType;
    const DType dtype = c.NextDType({kF32, kS32, kF64, kS64, kF16, kBf16, kS8, kU8, kS16, kU16});
    const std::string input = c.Constant(c.draft().TensorOf(dtype, image));
    c.Input(input);
    c.Input(c.Node(c.Has("3D") ? "MaxPool3D" : "MaxPool", {input}, c.attrs()));
  } else {
    c.Data(image);
  }
  if (c.Has("Grad")) c.Data(result);
}

void Resize(KernelCase& c) {
  const Shape image = c.Sizes(4);
  const Shape size = {c.draft().Between(1, 7), c.draft().Between(1, 7)};
  if (!c.Has("Grad")) {
    c.Data(image);
    c.Integers(size);
  } else {
    c.Data({image[0], size[0], size[1], image[3]});
    if (c.Has("Nearest")) {
      c.Integers({image[1], image[2]});
    } else {
      c.Data(image);
    }
  }
  c.AllowRounding();
  if (c.Has("Resize")) {
    if (!c.Flag("align_corners")) c.Flag("half_pixel_centers");
    return;
  }
  // These keep a sample off the very edge of a pixel, where rounding would decide.
  c.Listed({2}, {0.57 + c.draft().Below(3), 0.83 + c.draft().Below(2)});
  c.Listed({2}, {0.31 * c.draft().Between(-3, 3), 0.13 * c.draft().Between(-3, 3)});
  c.Attr("kernel_type", c.draft().Pick({"triangle", "lanczos1", "lanczos3", "lanczos5", "gaussian",
                                        "keyscubic", "mitchellcubic"}));
  c.Flag("antialias");
}

void Transform(KernelCase& c) {
  const Shape image = c.Sizes(4);
  c.NextDType({DType::kF32, DType::kF64, DType::kF16, DType::kBf16});
  c.Data(image);
  const int64_t count = c.draft().Chance(50) ? image[0] : 1;
  constexpr auto kUnits = std::to_array({0.27, 0.33, 1.03, 0.43, 0.23, 1.31, 0.007, 0.003});
  std::vector<double> transforms;
  for (int64_t i = 0; i < count; ++i) {
    for (const double unit : kUnits) transforms.push_back(unit * c.draft().Between(-4, 4));
  }
  c.Listed({count, std::ssize(kUnits)}, transforms);
  c.Integers(c.Sizes(2));
  c.Scalar(0.5);
  c.Attr("interpolation", c.draft().Pick({"BILINEAR", "NEAREST"}));
  c.Attr("fill_mode", c.draft().Pick({"CONSTANT", "NEAREST", "REFLECT", "WRAP"}));
  c.AllowRounding();
}

void Colors(KernelCase& c) {
  const Shape shape = c.Sizes(c.draft().Below(2)) + Shape{3};
  std::vector<double> values(Product(shape));
  for (double& value : values) value = c.draft().Below(9) / 8.0;
  c.Listed(shape, values);
  c.AllowRounding();
}

constexpr auto kRecipes = std::to_array<KernelRecipe>({
    {"Conv Conv2D Conv2DBackpropInput Conv2DBackpropInputV2 Conv2DBackpropFilter "
     "Conv2DBackpropFilterV2 Conv3D Conv3DBackpropInput Conv3DBackpropInputV2 "
     "Conv3DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNative "
     "DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter",
     Convolution},
    {"_FusedConv2D", FusedConvolution},
    {"MaxPool MaxPool3D AvgPool AvgPool3D MaxPoolGrad MaxPool3DGrad AvgPoolGrad AvgPool3DGrad",
     Pool},
    {"ResizeNearestNeighbor ResizeNearestNeighborGrad ResizeBilinear ResizeBilinearGrad "
     "ResizeBicubic ResizeBicubicGrad ScaleAndTranslate ScaleAndTranslateGrad",
     Resize},
    {"ImageProjectiveTransformV3", Transform},
    {"RGBToHSV HSVToRGB", Colors},
});

}  // namespace image_recipes
}  // namespace

absl::Span<const KernelRecipe> ImageRecipes() { return image_recipes::kRecipes; }

}  // namespace podsim
