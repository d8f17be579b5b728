// Functions of real numbers that XLA has no opcode for, such as activations, and their gradients.
// Each is worked out on doubles, and rounded once.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

using RealFunction = absl::FunctionRef<double(double, double)>;

// Of one input, or of two that broadcast together.
Tensors MapReals(Op op, RealFunction function) {
  const Tensor& first = op.inputs.front();
  const Tensor& last = op.inputs.back();
  const Tensor blank = Blank(first.dtype(), BroadcastShapes(first.shape(), last.shape()));
  if (!AllHaveValues(op.inputs)) return {blank};
  std::vector<double> a = BroadcastTo(first, blank.shape()).ToDoubles();
  const std::vector<double> b = BroadcastTo(last, blank.shape()).ToDoubles();
  for (size_t i = 0; i < a.size(); ++i) a[i] = function(a[i], b[i]);
  return {WithReals(blank, a)};
}

template <auto kFunction>
Tensors OfOneReal(Op op) {
  return MapReals(op, [](double x, double) -> double { return kFunction(x); });
}

template <auto kFunction>
Tensors OfTwoReals(Op op) {
  return MapReals(op, kFunction);
}

// The operands of a gradient do not broadcast.
template <auto kFunction>
Tensors Chaining(Op op) {
  NeedShape(op.in(1), op.in(0).shape());
  return MapReals(op, kFunction);
}

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluDepth = 1.7580993408473768;

double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }
double Selu(double x) { return x < 0 ? kSeluDepth * std::expm1(x) : kSeluScale * x; }

// An activation's gradient takes the slope of the loss, and then its own input `x` or output `y`.
double EluSlope(double slope, double y) { return y < 0 ? slope * (y + 1) : slope; }
double Relu6Slope(double slope, double x) { return slope * (x > 0 && x < 6 ? 1 : 0); }
double SoftplusSlope(double slope, double x) { return slope / (1 + std::exp(-x)); }
double SoftsignSlope(double slope, double x) { return slope / std::pow(1 + std::fabs(x), 2); }

// TensorFlow rounds the depth to the operands' type, which shows where `y` nearly cancels it.
Tensors SeluGrad(Op op) {
  NeedShape(op.in(1), op.in(0).shape());
  const double depth = WithReals(Blank(op.in(0).dtype(), {}), {kSeluDepth}).ToDoubles()[0];
  return MapReals(
      op, [depth](double slope, double y) { return slope * (y < 0 ? y + depth : kSeluScale); });
}

// These take them in the other order. No slope gives none, even where `y` is not finite.
double SqrtSlope(double y, double slope) { return slope == 0 ? 0 : 0.5 * slope / y; }
double RsqrtSlope(double y, double slope) { return slope == 0 ? 0 : -0.5 * (y * y) * (slope * y); }
double ReciprocalSlope(double y, double slope) { return slope == 0 ? 0 : -slope * y * y; }

// These give zero for a zero, whatever the other operand is.
double MulNoNan(double x, double y) { return y == 0 ? 0 : x * y; }
double Xdivy(double x, double y) { return x == 0 ? 0 : x / y; }
double Xlogy(double x, double y) { return x == 0 ? 0 : x * std::log(y); }
double Xlog1py(double x, double y) { return x == 0 ? 0 : x * std::log1p(y); }

constexpr auto kFunctionKernels = std::to_array<TfKernel>({
    {"Acos", kElementwise, OfOneReal<[](double x) { return std::acos(x); }>},
    {"Acosh", kElementwise, OfOneReal<[](double x) { return std::acosh(x); }>},
    {"Asin", kElementwise, OfOneReal<[](double x) { return std::asin(x); }>},
    {"Asinh", kElementwise, OfOneReal<[](double x) { return std::asinh(x); }>},
    {"Atan", kElementwise, OfOneReal<[](double x) { return std::atan(x); }>},
    {"Atanh", kElementwise, OfOneReal<[](double x) { return std::atanh(x); }>},
    {"Cosh", kElementwise, OfOneReal<[](double x) { return std::cosh(x); }>},
    {"Sinh", kElementwise, OfOneReal<[](double x) { return std::sinh(x); }>},
    {"Erfc", kElementwise, OfOneReal<[](double x) { return std::erfc(x); }>},
    {"Softsign", kElementwise, OfOneReal<[](double x) { return x / (1 + std::fabs(x)); }>},
    {"Softplus", kElementwise, OfOneReal<Softplus>},
    {"Selu", kElementwise, OfOneReal<Selu>},
    {"MulNoNan", kElementwise, OfTwoReals<MulNoNan>},
    {"Xdivy", kElementwise, OfTwoReals<Xdivy>},
    {"Xlogy", kElementwise, OfTwoReals<Xlogy>},
    {"Xlog1py", kElementwise, OfTwoReals<Xlog1py>},
    {"EluGrad", kElementwise, Chaining<EluSlope>},
    {"SeluGrad", kElementwise, SeluGrad},
    {"Relu6Grad", kElementwise, Chaining<Relu6Slope>},
    {"SoftplusGrad", kElementwise, Chaining<SoftplusSlope>},
    {"SoftsignGrad", kElementwise, Chaining<SoftsignSlope>},
    {"SqrtGrad", kElementwise, Chaining<SqrtSlope>},
    {"RsqrtGrad", kElementwise, Chaining<RsqrtSlope>},
    {"ReciprocalGrad", kElementwise, Chaining<ReciprocalSlope>},
    {"InvGrad", kElementwise, Chaining<ReciprocalSlope>},
});

}  // namespace

absl::Span<const TfKernel> TfFunctionKernels() { return kFunctionKernels; }

}  // namespace podsim
