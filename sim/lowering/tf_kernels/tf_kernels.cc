#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/folds.h"

namespace podsim {

void TfOp::Unsupported(std::string_view what) { FailKernel(Refusal(Reason::kUnsupported, what)); }

void TfOp::NeedValuesOf(size_t i) const {
  if (!in(i).has_values())
    Unsupported(Cat("its result's shape depends on the values of input ", i));
}

Shape TfOp::Integers(size_t i) const {
  NeedValuesOf(i);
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

std::vector<Padding> TfOp::Paddings(size_t i, size_t rank) const {
  NeedShape(in(i), {static_cast<int64_t>(rank), 2});
  const Shape edges = Integers(i);
  std::vector<Padding> paddings;
  for (size_t axis = 0; axis < rank; ++axis) {
    paddings.push_back({edges[2 * axis], edges[(2 * axis) + 1]});
    Need(std::min(paddings[axis].low, paddings[axis].high) >= 0, "a padding is negative");
  }
  return paddings;
}

Tensor TfOp::Spread(const Tensor& tensor, const Shape& shape) const {
  const bool gets_values = Fills(Blank(tensor.dtype(), shape).shape());
  return BroadcastTo(gets_values ? tensor : WithoutValues(tensor), shape);
}

Tensor TfOp::Filled(DType type, const Shape& shape, double value) const {
  return IsStandard(type) ? Spread(WithReals(Blank(type, {}), {value}), shape) : Blank(type, shape);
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

std::vector<const TfKernel*> AllTfKernels() {
  std::vector<const TfKernel*> all;
  for (const absl::Span<const TfKernel> kernels :
       {TfArrayKernels(), TfCountingKernels(), TfEmbeddingKernels(), TfFunctionKernels(),
        TfImageKernels(), TfMathKernels(), TfNeuralKernels(), TfOptimizerKernels(),
        TfProductKernels(), TfRandomKernels(), TfRearrangingKernels(), TfResizeKernels(),
        TfScatterKernels(), TfWindowKernels()}) {
    for (const TfKernel& kernel : kernels) all.push_back(&kernel);
  }
  return all;
}

const TfKernel* FindTfKernel(std::string_view op) {
  static const std::vector<const TfKernel*> kKernels = AllTfKernels();
  const auto found = std::ranges::find(kKernels, op, &TfKernel::name);
  return found == kKernels.end() ? nullptr : *found;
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

double IdentityOf(std::string_view name) {
  if (name == "minimum") return HUGE_VAL;
  if (name == "maximum") return -HUGE_VAL;
  return name == "multiply" ? 1 : 0;
}

Tensor ReduceAxes(std::string_view name, const Tensor& tensor, const Shape& axes, bool keeps_axes) {
  const bool is_any = name == "maximum" && tensor.dtype() == DType::kPred;
  const double start = is_any ? 0 : IdentityOf(name);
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

Tensors Unstack(const Tensor& tensor, int64_t axis) {
  const Shape& shape = tensor.shape();
  Tensors slices = shape[axis] == 0 ? Tensors() : SplitEvenly(tensor, axis, shape[axis]);
  for (Tensor& slice : slices) slice = Reshape(slice, Pick(shape, Others({axis}, shape.size())));
  return slices;
}

size_t CountWithinLimit(const Tensor& blank) {
  return RoomFor(blank).size() / SizeOf(blank.dtype());
}

void NeedNoZeroDivisor(const Tensor& divisor) {
  if (!divisor.has_values() || IsFloat(divisor.dtype())) return;
  Need(std::ranges::count(IntegersOf(divisor), 0) == 0, "an integer is divided by zero");
}

int MantissaBitsOf(DType dtype) {
  constexpr int kOfF16 = 10;
  constexpr int kOfBf16 = 7;
  if (dtype == DType::kF16) return kOfF16;
  if (dtype == DType::kBf16) return kOfBf16;
  if (dtype == DType::kF32) return std::numeric_limits<float>::digits - 1;
  return std::numeric_limits<double>::digits - 1;
}

double LowestOf(DType dtype) {
  if (dtype == DType::kF16) return -0x1.ffcp15;
  if (dtype == DType::kBf16) return -0x1.fep127;
  if (dtype == DType::kF32) return std::numeric_limits<float>::lowest();
  return std::numeric_limits<double>::lowest();
}

}  // namespace podsim
