// TensorFlow's ops, in terms of the kernels. One fails for bad operands, and with the reason
// kUnsupported where it cannot tell the shapes of its results.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct TfOp {
  const Tensor& in(size_t i) const { return inputs.at(i); }
  // For an input on whose values the shape of a result depends.
  void NeedValuesOf(size_t i) const;
  // The values of an input that gives sizes or axes.
  Shape Integers(size_t i) const;
  // The same, of one that may not have several axes.
  Shape Vector(size_t i) const;
  int64_t Integer(size_t i) const;
  // From a matrix with a row for each of `rank` axes.
  std::vector<Padding> Paddings(size_t i, size_t rank) const;
  // One that is negative counts from the end.
  static int64_t Axis(int64_t axis, size_t rank);
  // Whether a result of this shape, made from next to nothing, gets values.
  bool Fills(const Shape& shape) const { return Product(shape) <= most_elements; }
  // Such results: a tensor broadcast to the shape, and one number everywhere.
  Tensor Spread(const Tensor& tensor, const Shape& shape) const;
  Tensor Filled(DType type, const Shape& shape, double value) const;
  // By its data_format.
  bool IsChannelsFirst() const;
  [[noreturn]] static void Unsupported(std::string_view what);

  const Tensors& inputs;
  NodeAttrs attrs;
  // Of output 0.
  DType dtype = DType::kUnknown;
  size_t outputs = 1;
  int64_t most_elements = kSaturated;
  // A kernel sets this if it does more than one operation for each element.
  mutable std::optional<double> flops;
  // And this, if it does not read all of its inputs and write all of its results.
  mutable std::optional<int64_t> bytes;
  // And this, unless it is timed as an element-wise kernel.
  mutable std::optional<KernelShape> shape;
};

struct TfKernel {
  enum class Kind : uint8_t {
    kPlain,
    // Its arithmetic outgrows its bytes, so its time is unknown unless the kernel has counted it.
    kHeavy,
    // Its operands broadcast together, and each element of the result needs one of each.
    kElementwise,
    // No kernel runs: it names bytes anew, or reads only a shape.
    kFree,
    // It takes the values of its variables, and gives their new values.
    kUpdate,
    // Its numbers are those of TensorFlow's own kernels. Where XLA compiles it, they are others.
    kRandom,
  };

  absl::StatusOr<Tensors> Run(const TfOp& op) const {
    return CallKernel([&] { return apply(op); });
  }

  std::string_view name;
  Kind kind;
  // For use within another kernel.
  Tensors (*apply)(const TfOp&);
};

// Every op that has a kernel, in a fixed order.
std::vector<const TfKernel*> AllTfKernels();
// Null if there is none.
const TfKernel* FindTfKernel(std::string_view op);

absl::Span<const TfKernel> TfArrayKernels();
absl::Span<const TfKernel> TfCountingKernels();
absl::Span<const TfKernel> TfEmbeddingKernels();
absl::Span<const TfKernel> TfFunctionKernels();
absl::Span<const TfKernel> TfImageKernels();
absl::Span<const TfKernel> TfMathKernels();
absl::Span<const TfKernel> TfNeuralKernels();
absl::Span<const TfKernel> TfOptimizerKernels();
absl::Span<const TfKernel> TfProductKernels();
absl::Span<const TfKernel> TfRandomKernels();
absl::Span<const TfKernel> TfRearrangingKernels();
absl::Span<const TfKernel> TfResizeKernels();
absl::Span<const TfKernel> TfScatterKernels();
absl::Span<const TfKernel> TfWindowKernels();

// The name of an element-wise kernel, as a template's argument.
template <size_t kLength>
struct KernelName {
  // NOLINTNEXTLINE(google-explicit-constructor): it is written as a literal.
  constexpr KernelName(const char (&literal)[kLength]) {
    std::copy_n(literal, kLength, text.begin());
  }
  std::string_view view() const { return text.data(); }

  std::array<char, kLength> text{};
};

// NumPy's rule.
Shape BroadcastShapes(const Shape& a, const Shape& b);
Tensor BroadcastTo(const Tensor& tensor, const Shape& shape);

Tensor ScalarLike(const Tensor& like, double value);
// An element-wise kernel by its name, on operands that broadcast together.
Tensor Map(std::string_view name, const Tensor& a, const Tensor& b);
Tensor Map(std::string_view name, const Tensor& a, double b);
Tensor Map(std::string_view name, const Tensor& a);
Tensor Where(const Tensor& a, Comparison comparison, const Tensor& b, const Tensor& if_true,
             const Tensor& if_false);
// These two take "add", "multiply", "maximum" or "minimum".
double IdentityOf(std::string_view name);
Tensor ReduceAxes(std::string_view name, const Tensor& tensor, const Shape& axes,
                  bool keeps_axes = false);
Tensor IntegerTensor(DType dtype, const Shape& shape, const Shape& values);

// The slices along the axis, each without it.
Tensors Unstack(const Tensor& tensor, int64_t axis);

// Of a tensor that is to get values, which must be within the limit on real memory.
size_t CountWithinLimit(const Tensor& blank);
// TensorFlow refuses to divide an integer by zero.
void NeedNoZeroDivisor(const Tensor& divisor);
// Of a float: the bits that follow its leading 1.
int MantissaBitsOf(DType dtype);
// The least finite number of a float. For an integer it is a number that saturates to its least.
double LowestOf(DType dtype);

}  // namespace podsim
