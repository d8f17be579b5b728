#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <set>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;
using enum Comparison;

template <KernelName kName>
Tensors Unary(Op op) {
  return {Map(kName.view(), op.in(0))};
}
template <KernelName kName>
Tensors Binary(Op op) {
  return {Map(kName.view(), op.in(0), op.in(1))};
}

template <Comparison kComparison>
Tensors Comparing(Op op) {
  const Shape shape = BroadcastShapes(op.in(0).shape(), op.in(1).shape());
  if (!AllHaveValues(op.inputs)) return {Blank(DType::kPred, shape)};
  return {Compare(BroadcastTo(op.in(0), shape), BroadcastTo(op.in(1), shape), kComparison)};
}

// With incompatible_shape_error off, shapes that do not broadcast are simply unequal.
template <Comparison kComparison>
Tensors Equating(Op op) {
  const Shape& a = op.in(0).shape();
  const Shape& b = op.in(1).shape();
  const auto broadcasts = [](int64_t x, int64_t y) { return x == y || x == 1 || y == 1; };
  const auto [a_rest, b_rest] =
      std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend(), broadcasts);
  const bool is_compatible = a_rest == a.rend() || b_rest == b.rend();
  if (is_compatible || op.attrs.Flag("incompatible_shape_error").value_or(true))
    return Comparing<kComparison>(op);
  return {IntegerTensor(DType::kPred, {}, {kComparison == kNe ? 1 : 0})};
}

Tensors IsInf(Op op) {
  const Tensor size = Map("abs", op.in(0));
  return {Compare(size, BroadcastTo(ScalarLike(size, HUGE_VAL), size.shape()), kEq)};
}

Shape AxesOf(Op op) {
  std::set<int64_t> axes;
  for (const int64_t axis : op.Integers(1)) {
    const bool is_new = axes.insert(TfOp::Axis(axis, op.in(0).shape().size())).second;
    Need(is_new, "axis ", axis, " is named twice");
  }
  return {axes.begin(), axes.end()};
}

template <KernelName kName>
Tensors Reducing(Op op) {
  op.flops = static_cast<double>(op.in(0).element_count());
  return {
      ReduceAxes(kName.view(), op.in(0), AxesOf(op), op.attrs.Flag("keep_dims").value_or(false))};
}

Tensors Mean(Op op) {
  const Tensor& x = op.in(0);
  const Shape axes = AxesOf(op);
  op.flops = static_cast<double>(x.element_count());
  const Tensor sum = ReduceAxes("add", Convert(x, IsFloat(x.dtype()) ? DType::kF64 : DType::kS64),
                                axes, op.attrs.Flag("keep_dims").value_or(false));
  const int64_t count = Product(Pick(x.shape(), axes));
  // The mean of no floats is NaN, and that of no integers is 0.
  const int64_t divisor = IsFloat(x.dtype()) ? count : std::max<int64_t>(count, 1);
  return {Convert(Map("divide", sum, static_cast<double>(divisor)), x.dtype())};
}

const Tensor& Divisor(Op op) {
  if (op.in(0).has_values() && op.in(0).element_count() > 0) NeedNoZeroDivisor(op.in(1));
  return op.in(1);
}

Tensors Divide(Op op) { return {Map("divide", op.in(0), Divisor(op))}; }

Tensors Pow(Op op) {
  if (AllHaveValues(op.inputs) && !IsFloat(op.in(1).dtype()) && op.in(0).element_count() > 0) {
    Need(std::ranges::none_of(op.in(1).ToDoubles(), [](double power) { return power < 0; }),
         "an integer is raised to a negative power");
  }
  return {Map("power", op.in(0), op.in(1))};
}

// The remainder that has the divisor's sign.
Tensor FloorMod(Op op) {
  const Tensor& b = Divisor(op);
  const Tensor rest = Map("remainder", op.in(0), b);
  const Tensor zero = ScalarLike(b, 0);
  return Where(Map("multiply", Map("sign", rest), Map("sign", b)), kLt, zero, Map("add", rest, b),
               rest);
}

Tensors FloorDiv(Op op) {
  const Tensor quotient = Divide(op)[0];
  if (IsFloat(quotient.dtype())) return {Map("floor", quotient)};
  return {Where(FloorMod(op), kEq, Map("remainder", op.in(0), op.in(1)), quotient,
                Map("subtract", quotient, 1))};
}

Tensors AddN(Op op) {
  Tensor sum = op.in(0);
  for (size_t i = 1; i < op.inputs.size(); ++i) sum = Elementwise("add", {sum, op.in(i)});
  op.flops = static_cast<double>(sum.element_count()) * static_cast<double>(op.inputs.size() - 1);
  return {sum};
}

// Clears the low bits of the significand that `narrow` lacks, so that converting rounds to zero.
// TensorFlow does this from f64 to f32 or f16, and from f32 to f16 or bf16.
Tensor Truncated(const Tensor& wide, DType narrow) {
  const DType dtype = wide.dtype();
  const bool applies = (dtype == DType::kF64 && (narrow == DType::kF32 || narrow == DType::kF16)) ||
                       (dtype == DType::kF32 && (narrow == DType::kF16 || narrow == DType::kBf16));
  if (!applies || !wide.has_values()) return wide;
  constexpr int kLeastExponentOfF64 = -1022;
  constexpr int kLeastExponentOfF32 = -126;
  const int kept_bits = MantissaBitsOf(narrow);
  const int least_exponent = dtype == DType::kF64 ? kLeastExponentOfF64 : kLeastExponentOfF32;
  std::vector<double> values = wide.ToDoubles();
  for (double& value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    const int unit = std::max(std::ilogb(value), least_exponent) - kept_bits;
    value = std::ldexp(std::trunc(std::ldexp(value, -unit)), unit);
  }
  return WithReals(wide, values);
}

Tensors Cast(Op op) {
  if (!IsStandard(op.dtype)) return {Blank(op.dtype, op.in(0).shape())};
  const bool truncates = op.attrs.Flag("Truncate").value_or(false);
  return {Convert(truncates ? Truncated(op.in(0), op.dtype) : op.in(0), op.dtype)};
}

Tensors SelectV1(Op op) {
  const bool picks_rows =
      op.in(0).shape().size() == 1 && op.in(1).shape().size() > 1 && op.in(1).has_values();
  if (!op.in(1).has_values()) return {op.in(1)};
  return {Select(picks_rows ? Broadcast(op.in(0), op.in(1).shape(), {0}) : op.in(0), op.in(1),
                 op.in(2))};
}

template <bool kLargest>
Tensors ArgExtreme(Op op) {
  const size_t rank = op.in(0).shape().size();
  const int64_t axis = TfOp::Axis(op.Integer(1), rank);
  const Shape kept = Others({axis}, rank);
  // Adding zero makes -0 equal to +0, so that the first of them wins. A NaN beats nothing.
  Tensor keys = Map("add", op.in(0), 0);
  if (IsFloat(keys.dtype()))
    keys = Where(keys, kEq, keys, keys, ScalarLike(keys, kLargest ? -HUGE_VAL : HUGE_VAL));
  const Tensor rows = Transpose(keys, Joined(kept, {axis}));
  return {Convert(Reshape(TopK(rows, 1, kLargest)[1], Pick(op.in(0).shape(), kept)), op.dtype)};
}

Tensor Square(const Tensor& x) { return Map("multiply", x, x); }
Tensor OneMinus(const Tensor& x) { return Map("subtract", ScalarLike(x, 1), x); }

Tensors TruncateDiv(Op op) {
  const Tensor quotient = Divide(op)[0];
  if (!IsFloat(quotient.dtype())) return {quotient};
  return {
      Where(quotient, kLt, ScalarLike(quotient, 0), Map("ceil", quotient), Map("floor", quotient))};
}

Tensors TruncateMod(Op op) { return {Map("remainder", op.in(0), Divisor(op))}; }

Tensors Reciprocal(Op op) { return {Map("divide", ScalarLike(op.in(0), 1), op.in(0))}; }

Tensors RoundToEven(Op op) {
  return {IsFloat(op.in(0).dtype()) ? Map("round-nearest-even", op.in(0)) : op.in(0)};
}

// A count is clamped to the bits that the dtype has.
template <bool kLeft>
Tensors Shifting(Op op) {
  const IntegerType type = IntegerType::Of(op.in(0).dtype());
  const Tensor count = Map("minimum", Map("maximum", op.in(1), 0), type.bits - 1);
  const char* right = type.is_signed ? "shift-right-arithmetic" : "shift-right-logical";
  return {Map(kLeft ? "shift-left" : right, op.in(0), count)};
}

Tensors ClipByValue(Op op) {
  for (const size_t i : {1, 2}) {
    if (!op.in(i).shape().empty()) NeedShape(op.in(i), op.in(0).shape());
  }
  return {Map("maximum", Map("minimum", op.in(0), op.in(2)), op.in(1))};
}

Tensors L2Loss(Op op) {
  const Tensor& x = op.in(0);
  op.flops = 2 * static_cast<double>(x.element_count());
  return {ReduceAxes("add", Map("multiply", Square(x), 0.5), Others({}, x.shape().size()))};
}

constexpr auto kMathKernels = std::to_array<TfKernel>({
    {"Add", kElementwise, Binary<"add">},
    {"AddV2", kElementwise, Binary<"add">},
    {"Sub", kElementwise, Binary<"subtract">},
    {"Mul", kElementwise, Binary<"multiply">},
    {"RealDiv", kElementwise, Divide},
    {"Div", kElementwise, Divide},
    {"FloorDiv", kElementwise, FloorDiv},
    {"FloorMod", kElementwise, [](Op op) -> Tensors { return {FloorMod(op)}; }},
    {"DivNoNan", kElementwise,
     [](Op op) -> Tensors {
       const Tensor zero = ScalarLike(op.in(1), 0);
       return {Where(op.in(1), kEq, zero, zero, Divide(op)[0])};
     }},
    {"Maximum", kElementwise, Binary<"maximum">},
    {"Minimum", kElementwise, Binary<"minimum">},
    {"Pow", kElementwise, Pow},
    {"SquaredDifference", kElementwise,
     [](Op op) -> Tensors { return {Square(Map("subtract", op.in(0), op.in(1)))}; }},
    {"LogicalAnd", kElementwise, Binary<"and">},
    {"LogicalOr", kElementwise, Binary<"or">},
    {"LogicalNot", kElementwise, Unary<"not">},
    {"Equal", kElementwise, Equating<kEq>},
    {"NotEqual", kElementwise, Equating<kNe>},
    {"Less", kElementwise, Comparing<kLt>},
    {"LessEqual", kElementwise, Comparing<kLe>},
    {"Greater", kElementwise, Comparing<kGt>},
    {"GreaterEqual", kElementwise, Comparing<kGe>},
    {"IsNan", kElementwise, [](Op op) -> Tensors { return {Compare(op.in(0), op.in(0), kNe)}; }},
    {"IsInf", kElementwise, IsInf},
    {"IsFinite", kElementwise,
     [](Op op) -> Tensors {
       return {Elementwise(*FindElementwise("is-finite"), op.inputs, DType::kPred)};
     }},
    // The interpreter does their checks. A kernel reads the tensor, and passes it on.
    {"CheckNumerics", kElementwise, [](Op op) { return op.inputs; }},
    {"CheckNumericsV2", kElementwise, [](Op op) { return op.inputs; }},
    {"Neg", kElementwise, Unary<"negate">},
    {"Abs", kElementwise, Unary<"abs">},
    {"Sign", kElementwise, Unary<"sign">},
    {"Exp", kElementwise, Unary<"exponential">},
    {"Expm1", kElementwise, Unary<"exponential-minus-one">},
    {"Log", kElementwise, Unary<"log">},
    {"Log1p", kElementwise, Unary<"log-plus-one">},
    {"Sqrt", kElementwise, Unary<"sqrt">},
    {"Rsqrt", kElementwise, Unary<"rsqrt">},
    {"Tanh", kElementwise, Unary<"tanh">},
    {"Sigmoid", kElementwise, Unary<"logistic">},
    {"Sin", kElementwise, Unary<"sine">},
    {"Cos", kElementwise, Unary<"cosine">},
    {"Erf", kElementwise, Unary<"erf">},
    {"Floor", kElementwise, Unary<"floor">},
    {"Ceil", kElementwise, Unary<"ceil">},
    {"Square", kElementwise, [](Op op) -> Tensors { return {Square(op.in(0))}; }},
    {"Reciprocal", kElementwise, Reciprocal},
    {"Inv", kElementwise, Reciprocal},
    {"Round", kElementwise, RoundToEven},
    {"Rint", kElementwise, RoundToEven},
    {"Tan", kElementwise, Unary<"tan">},
    {"Atan2", kElementwise, Binary<"atan2">},
    {"TruncateDiv", kElementwise, TruncateDiv},
    {"TruncateMod", kElementwise, TruncateMod},
    {"Mod", kElementwise, TruncateMod},
    {"BitwiseAnd", kElementwise, Binary<"and">},
    {"BitwiseOr", kElementwise, Binary<"or">},
    {"BitwiseXor", kElementwise, Binary<"xor">},
    {"Invert", kElementwise, Unary<"not">},
    {"LeftShift", kElementwise, Shifting<true>},
    {"RightShift", kElementwise, Shifting<false>},
    {"ClipByValue", kElementwise, ClipByValue},
    {"L2Loss", kPlain, L2Loss},
    {"TanhGrad", kElementwise,
     [](Op op) -> Tensors {
       return {Elementwise("multiply", {op.in(1), OneMinus(Square(op.in(0)))})};
     }},
    {"SigmoidGrad", kElementwise,
     [](Op op) -> Tensors {
       return {Elementwise("multiply", {op.in(1), Map("multiply", op.in(0), OneMinus(op.in(0)))})};
     }},
    {"SelectV2", kElementwise,
     [](Op op) -> Tensors {
       return {Where(op.in(0), kNe, ScalarLike(op.in(0), 0), op.in(1), op.in(2))};
     }},
    {"Select", kPlain, SelectV1},
    {"AddN", kElementwise, AddN},
    {"Cast", kElementwise, Cast},
    {"Sum", kPlain, Reducing<"add">},
    {"Prod", kPlain, Reducing<"multiply">},
    {"Max", kPlain, Reducing<"maximum">},
    {"Min", kPlain, Reducing<"minimum">},
    {"Any", kPlain, Reducing<"maximum">},
    {"All", kPlain, Reducing<"minimum">},
    {"Mean", kPlain, Mean},
    {"ArgMax", kPlain, ArgExtreme<true>},
    {"ArgMin", kPlain, ArgExtreme<false>},
});

}  // namespace

absl::Span<const TfKernel> TfMathKernels() { return kMathKernels; }

}  // namespace podsim
