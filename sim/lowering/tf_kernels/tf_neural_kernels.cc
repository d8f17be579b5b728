#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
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

// Its inputs are x, scale, offset, mean and variance. Only inference has values.
Tensors BatchNorm(Op op) {
  Need(op.in(0).shape().size() == op.attrs.Text("data_format").value_or("NHWC").size(),
       "its input needs an axis for each letter of its data_format");
  for (const size_t i : {1, 2}) NeedShape(op.in(i), {op.in(0).shape()[ChannelAxis(op)]});
  TimeByRows(op, op.in(0), ChannelAxis(op));
  Tensors results(op.outputs, Blank(op.in(1).dtype(), op.in(1).shape()));
  results[0] = Blank(op.in(0).dtype(), op.in(0).shape());
  if (op.attrs.Flag("is_training").value_or(true)) return results;
  Shape shape(op.in(0).shape().size() - ChannelAxis(op), 1);
  shape[0] = op.in(0).shape()[ChannelAxis(op)];
  const auto channel = [&](size_t i) { return Reshape(Convert(op.in(i), DType::kF64), shape); };
  const Tensor scale = Map("multiply", channel(1),
                           Map("rsqrt", Map("add", channel(4), FloatAttr(op, "epsilon", 1e-4))));
  const Tensor centred = Map("subtract", Convert(op.in(0), DType::kF64), channel(3));
  const Tensor normalized = Map("add", Map("multiply", centred, scale), channel(2));
  results[0] = Convert(normalized, op.in(0).dtype());
  results.at(1) = op.in(3);
  results.at(2) = op.in(4);
  return results;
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
    {"FusedBatchNorm", kPlain, BatchNorm},
    {"FusedBatchNormV2", kPlain, BatchNorm},
    {"FusedBatchNormV3", kPlain, BatchNorm},
});

}  // namespace

absl::Span<const TfKernel> TfNeuralKernels() { return kNeuralKernels; }

}  // namespace podsim
