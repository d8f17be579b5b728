#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"

#include <numeric>
#include <string>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/movement.h"

namespace podsim {

void TfOp::Unsupported(std::string_view what) { FailKernel(Refusal(Reason::kUnsupported, what)); }

Shape TfOp::Integers(size_t i) const {
  if (!in(i).has_values())
    Unsupported(Cat("its result's shape depends on the values of input ", i));
  Shape values = IntegersOf(in(i));
  for (const int64_t value : values)
    Need(value >= -limits::kElements && value <= limits::kElements, "input ", i, " holds ", value,
         ", past the limit of 2^56");
  return values;
}

Shape TfOp::Vector(size_t i) const {
  Need(in(i).shape().size() <= 1, "input ", i, " must be a vector");
  return Integers(i);
}

int64_t TfOp::Integer(size_t i) const {
  Need(in(i).element_count() == 1, "input ", i, " must be one number");
  return Integers(i)[0];
}

int64_t TfOp::Axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  Need(axis >= -count && axis < count, "there is no axis ", axis, " at rank ", rank);
  return axis < 0 ? axis + count : axis;
}

bool TfOp::IsChannelsFirst() const {
  const std::string format = attrs.Text("data_format").value_or("NHWC");
  if (format == "NCHW_VECT_C") Unsupported("podsim has no kernel for the data_format NCHW_VECT_C");
  if (format == "NHWC" || format == "NDHWC" || format == "CHANNELS_LAST") return false;
  Need(format == "NCHW" || format == "NCDHW" || format == "CHANNELS_FIRST",
       "TensorFlow has no data_format ", Quoted(format));
  return true;
}

const TfKernel* FindTfKernel(std::string_view op) {
  for (const absl::Span<const TfKernel> kernels :
       {TfMathKernels(), TfArrayKernels(), TfNeuralKernels(), TfProductKernels(), TfWindowKernels(),
        TfEmbeddingKernels()}) {
    for (const TfKernel& kernel : kernels) {
      if (kernel.name == op) return &kernel;
    }
  }
  return nullptr;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() < b.size() ? b : a;
  const Shape& other = a.size() < b.size() ? a : b;
  const size_t leading = shape.size() - other.size();
  for (size_t i = 0; i < other.size(); ++i) {
    const size_t at = leading + i;
    if (shape[at] == 1) shape[at] = other[i];
    if (other[i] != 1 && other[i] != shape[at])
      Need(false, "the shapes ", Bracketed(a), " and ", Bracketed(b), " do not broadcast together");
  }
  return shape;
}

Tensor BroadcastTo(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor;
  Shape dimensions(tensor.shape().size());
  std::iota(dimensions.begin(), dimensions.end(), std::ssize(shape) - std::ssize(dimensions));
  return Broadcast(tensor, shape, dimensions);
}

Tensor ScalarLike(const Tensor& like, double value) {
  Tensor blank = Blank(like.dtype(), {});
  return like.has_values() ? WithReals(blank, {value}) : blank;
}

Tensor Map(std::string_view name, const Tensor& a, const Tensor& b) {
  const Shape shape = BroadcastShapes(a.shape(), b.shape());
  return a.has_values() && b.has_values()
             ? Elementwise(name, {BroadcastTo(a, shape), BroadcastTo(b, shape)})
             : Blank(a.dtype(), shape);
}

Tensor Map(std::string_view name, const Tensor& a, double b) {
  return Map(name, a, ScalarLike(a, b));
}
Tensor Map(std::string_view name, const Tensor& a) { return Elementwise(name, {a}); }

Tensor Where(const Tensor& a, Comparison comparison, const Tensor& b, const Tensor& if_true,
             const Tensor& if_false) {
  const Shape shape = BroadcastShapes(BroadcastShapes(a.shape(), b.shape()),
                                      BroadcastShapes(if_true.shape(), if_false.shape()));
  if (!AllHaveValues({a, b, if_true, if_false})) return Blank(if_true.dtype(), shape);
  return Select(Compare(BroadcastTo(a, shape), BroadcastTo(b, shape), comparison),
                BroadcastTo(if_true, shape), BroadcastTo(if_false, shape));
}

Tensor ReduceAxes(std::string_view name, const Tensor& tensor, const Shape& axes, bool keeps_axes) {
  double start = name == "multiply" ? 1 : 0;
  if (name == "minimum") start = HUGE_VAL;
  if (name == "maximum" && tensor.dtype() != DType::kPred) start = -HUGE_VAL;
  Tensor result = Reduce({tensor}, {ScalarLike(tensor, start)}, axes, {FindElementwise(name)})[0];
  if (!keeps_axes) return result;
  Shape shape = tensor.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  return Reshape(result, shape);
}

Tensor IntegerTensor(DType dtype, const Shape& shape, const Shape& values) {
  if (dtype == DType::kUnknown) dtype = DType::kS32;
  for (const int64_t value : values)
    Need(dtype != DType::kS32 || std::in_range<int32_t>(value), value, " does not fit in an s32");
  return WithIntegers(Blank(dtype, shape), values);
}

}  // namespace podsim
