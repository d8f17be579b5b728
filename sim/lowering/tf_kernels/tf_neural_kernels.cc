#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/lowering/tf_kernels/tf_rows.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

int64_t ChannelAxis(Op op) {
  const size_t least = op.IsChannelsFirst() ? 3 : 2;
  Need(op.in(0).shape().size() >= least, "its value needs at least ", least, " axes");
  return op.IsChannelsFirst() ? 1 : std::ssize(op.in(0).shape()) - 1;
}

Tensors BiasAdd(Op op) {
  const int64_t axis = ChannelAxis(op);
  NeedShape(op.in(1), {op.in(0).shape()[axis]});
  Shape shape(op.in(0).shape().size() - axis, 1);
  shape[0] = op.in(1).shape()[0];
  return {Map("add", op.in(0), Reshape(op.in(1), shape))};
}

// A row of `x` runs along that axis.
void TimeByRows(Op op, const Tensor& x, int64_t axis) {
  const int64_t rows = Product(Pick(x.shape(), Others({axis}, x.shape().size())));
  op.shape = KernelShape::Rowwise(PrecisionOf(x.dtype()), rows);
}

Tensor LogSoftmax(Op op, const Tensor& x) {
  Need(!x.shape().empty(), "its input needs an axis");
  const Shape last = {std::ssize(x.shape()) - 1};
  TimeByRows(op, x, last[0]);
  const Tensor wide = Convert(x, DType::kF64);
  const Tensor shifted = Map("subtract", wide, ReduceAxes("maximum", wide, last, true));
  return Map("subtract", shifted,
             Map("log", ReduceAxes("add", Map("exponential", shifted), last, true)));
}

Tensors CrossEntropy(Op op, const Tensor& scores, const Tensor& labels) {
  Need(scores.shape().size() == 2, "its scores must be a matrix");
  const Tensor logs = LogSoftmax(op, scores);
  const Tensor wide = Convert(labels, DType::kF64);
  return {
      Convert(Map("negate", ReduceAxes("add", Map("multiply", logs, wide), {1})), scores.dtype()),
      Convert(Map("subtract", Map("exponential", logs), wide), scores.dtype())};
}

// TensorFlow keeps 32 bits of a real attribute, whatever the op's dtype.
double FloatAttr(Op op, std::string_view name, double otherwise) {
  return static_cast<float>(op.attrs.Number(name).value_or(otherwise));
}

Tensors SparseCrossEntropy(Op op) {
  const Tensor& scores = op.in(0);
  Need(scores.shape().size() == 2 && scores.shape()[1] > 0,
       "its scores must be a matrix, with some classes");
  NeedShape(op.in(1), {scores.shape()[0]});
  NeedIndicesBelow(op.in(1), scores.shape()[1]);
  const Tensor logs = LogSoftmax(op, scores);
  if (!AllHaveValues(op.inputs))
    return {Blank(scores.dtype(), op.in(1).shape()), WithoutValues(scores)};
  const Tensor losses = Map("negate", GatherAlong(logs, op.in(1), /*axis=*/1, /*batch=*/1));
  const Tensor chances = Map("exponential", logs);
  const Tensor labels = Reshape(Convert(op.in(1), DType::kS64), {scores.shape()[0], 1});
  const Tensor slopes = Where(Iota(DType::kS64, scores.shape(), 1), Comparison::kEq, labels,
                              Map("subtract", chances, 1), chances);
  return {Convert(losses, scores.dtype()), Convert(slopes, scores.dtype())};
}

// The arithmetic of a batch norm, in doubles. A channel's statistics broadcast against the image.
class ChannelNorm {
 public:
  explicit ChannelNorm(Op op) : op_(op), image_(op.in(0).shape()) {
    Need(image_.size() == op.attrs.Text("data_format").value_or("NHWC").size(),
         "its input needs an axis for each letter of its data_format");
    const int64_t axis = ChannelAxis(op);
    channels_ = image_[axis];
    statistics_.assign(image_.size(), 1);
    statistics_[axis] = channels_;
    others_ = Others({axis}, image_.size());
    TimeByRows(op, op.in(0), axis);
  }

  bool is_training() const { return op_.attrs.Flag("is_training").value_or(true); }
  // The elements of each channel.
  double count() const { return static_cast<double>(Product(Pick(image_, others_))); }

  Tensor Statistic(size_t input) const {
    NeedShape(op_.in(input), {channels_});
    return Reshape(Convert(op_.in(input), DType::kF64), statistics_);
  }
  Tensor Sum(const Tensor& image) const { return ReduceAxes("add", image, others_, true); }
  Tensor Mean(const Tensor& image) const { return Map("divide", Sum(image), count()); }
  Tensor InverseDeviation(const Tensor& variance) const {
    return Map("rsqrt", Map("add", variance, FloatAttr(op_, "epsilon", 1e-4)));
  }
  // In the dtype of input 2, which is a statistic both in the op and in its gradient.
  Tensor Result(const Tensor& statistic) const {
    return Convert(Reshape(statistic, {channels_}), op_.in(2).dtype());
  }

 private:
  const TfOp& op_;
  Shape image_;
  int64_t channels_ = 0;
  Shape statistics_;
  Shape others_;
};

// It takes x, scale, offset, and the running mean and variance. It gives y, the running statistics,
// and for the gradient, as TensorFlow's CPU kernel does, those that it used and a scalar.
Tensors BatchNorm(Op op) {
  const ChannelNorm norm(op);
  const Tensor x = Convert(op.in(0), DType::kF64);
  const Tensor mean = norm.is_training() ? norm.Mean(x) : norm.Statistic(3);
  const Tensor centred = Map("subtract", x, mean);
  const Tensor variance =
      norm.is_training() ? norm.Mean(Map("multiply", centred, centred)) : norm.Statistic(4);
  const Tensor scale = Map("multiply", norm.Statistic(1), norm.InverseDeviation(variance));
  const Tensor y = Map("add", Map("multiply", centred, scale), norm.Statistic(2));

  const double factor = FloatAttr(op, "exponential_avg_factor", 1);
  const auto running = [&](size_t input, const Tensor& sample) {
    if (!norm.is_training()) return op.in(input);
    if (factor == 1) return norm.Result(sample);
    const Tensor kept = Map("multiply", norm.Statistic(input), 1 - factor);
    return norm.Result(Map("add", kept, Map("multiply", sample, factor)));
  };
  const Tensor unbiased = Map("multiply", variance, norm.count() / std::max(norm.count() - 1, 1.0));
  Tensors results = {Convert(y, op.in(0).dtype()), running(3, mean),
                     running(4, unbiased),         norm.Result(mean),
                     norm.Result(variance),        ScalarLike(op.in(1), 0)};
  results.resize(op.outputs);
  return results;
}

// It takes the slope of y, x, scale, and the statistics that were used. It gives the slopes of x,
// the scale and the offset, and two empty tensors.
Tensors BatchNormGrad(Op op) {
  const ChannelNorm norm(op);
  NeedShape(op.in(1), op.in(0).shape());
  const Tensor slope = Convert(op.in(0), DType::kF64);
  const Tensor inverse = norm.InverseDeviation(norm.Statistic(4));
  const Tensor centred = Map("subtract", Convert(op.in(1), DType::kF64), norm.Statistic(3));
  const Tensor normalized = Map("multiply", centred, inverse);
  const Tensor products = Map("multiply", slope, normalized);
  // In training, x also moves the mean and the variance.
  const Tensor through_statistics =
      Map("add", norm.Mean(slope), Map("multiply", normalized, norm.Mean(products)));
  const Tensor net = norm.is_training() ? Map("subtract", slope, through_statistics) : slope;
  const Tensor of_x = Map("multiply", net, Map("multiply", norm.Statistic(2), inverse));
  const Tensor empty = op.Filled(op.in(2).dtype(), {0}, 0);
  return {Convert(of_x, op.in(0).dtype()), norm.Result(norm.Sum(products)),
          norm.Result(norm.Sum(slope)), empty, empty};
}

Tensor Positive(const Tensor& x, const Tensor& if_so, const Tensor& if_not) {
  return Where(x, Comparison::kGt, ScalarLike(x, 0), if_so, if_not);
}

constexpr auto kNeuralKernels = std::to_array<TfKernel>({
    {"Relu", kElementwise, [](Op op) -> Tensors { return {Map("maximum", op.in(0), 0)}; }},
    {"Relu6", kElementwise,
     [](Op op) -> Tensors { return {Map("minimum", Map("maximum", op.in(0), 0), 6)}; }},
    {"LeakyRelu", kElementwise,
     [](Op op) -> Tensors {
       return {
           Positive(op.in(0), op.in(0), Map("multiply", op.in(0), FloatAttr(op, "alpha", 0.2)))};
     }},
    {"Elu", kElementwise,
     [](Op op) -> Tensors {
       return {Positive(op.in(0), op.in(0), Map("exponential-minus-one", op.in(0)))};
     }},
    {"ReluGrad", kElementwise,
     [](Op op) -> Tensors {
       NeedShape(op.in(1), op.in(0).shape());
       return {Positive(op.in(1), op.in(0), ScalarLike(op.in(0), 0))};
     }},
    {"LeakyReluGrad", kElementwise,
     [](Op op) -> Tensors {
       NeedShape(op.in(1), op.in(0).shape());
       return {
           Positive(op.in(1), op.in(0), Map("multiply", op.in(0), FloatAttr(op, "alpha", 0.2)))};
     }},
    {"BiasAdd", kPlain, BiasAdd},
    {"BiasAddGrad", kPlain,
     [](Op op) -> Tensors {
       return {ReduceAxes("add", op.in(0), Others({ChannelAxis(op)}, op.in(0).shape().size()))};
     }},
    {"Softmax", kPlain,
     [](Op op) -> Tensors {
       return {Convert(Map("exponential", LogSoftmax(op, op.in(0))), op.in(0).dtype())};
     }},
    {"LogSoftmax", kPlain,
     [](Op op) -> Tensors { return {Convert(LogSoftmax(op, op.in(0)), op.in(0).dtype())}; }},
    {"SoftmaxCrossEntropyWithLogits", kPlain,
     [](Op op) { return CrossEntropy(op, op.in(0), op.in(1)); }},
    {"SparseSoftmaxCrossEntropyWithLogits", kPlain, SparseCrossEntropy},
    {"FusedBatchNormGrad", kPlain, BatchNormGrad},
    {"FusedBatchNormGradV2", kPlain, BatchNormGrad},
    {"FusedBatchNormGradV3", kPlain, BatchNormGrad},
    {"FusedBatchNorm", kPlain, BatchNorm},
    {"FusedBatchNormV2", kPlain, BatchNorm},
    {"FusedBatchNormV3", kPlain, BatchNorm},
});

}  // namespace

absl::Span<const TfKernel> TfNeuralKernels() { return kNeuralKernels; }

}  // namespace podsim
