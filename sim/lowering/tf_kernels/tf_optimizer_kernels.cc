// The fused updates of optimizers. Each takes its variables' values, then its settings and its
// gradient in TensorFlow's order, and gives the variables' new values.

#include <array>
#include <set>

#include "absl/types/span.h"

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/lowering/tf_kernels/tf_rows.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

Tensor Plus(const Tensor& a, const Tensor& b) { return Map("add", a, b); }
Tensor Minus(const Tensor& a, const Tensor& b) { return Map("subtract", a, b); }
Tensor Times(const Tensor& a, const Tensor& b) { return Map("multiply", a, b); }
Tensor Over(const Tensor& a, const Tensor& b) { return Map("divide", a, b); }
Tensor RootOf(const Tensor& x) { return Map("sqrt", x); }
Tensor Complement(const Tensor& x) { return Minus(ScalarLike(x, 1), x); }

// One step of an exponential moving average.
Tensor Decayed(const Tensor& average, const Tensor& decay, const Tensor& sample) {
  return Minus(average, Times(Minus(average, sample), Complement(decay)));
}

// The first `variables` inputs and the gradient have one shape, and the rest are scalars.
template <size_t kInputs>
std::array<Tensor, kInputs> OperandsOfUpdate(Op op, size_t variables, size_t gradient) {
  std::array<Tensor, kInputs> operands;
  for (size_t i = 0; i < kInputs; ++i) {
    NeedShape(op.in(i), i < variables || i == gradient ? op.in(0).shape() : Shape());
    operands[i] = op.in(i);
  }
  return operands;
}

bool IsNesterov(Op op) { return op.attrs.Flag("use_nesterov").value_or(false); }

Tensors Descend(Op op) {
  const auto [weights, rate, gradient] = OperandsOfUpdate<3>(op, 1, 2);
  return {Minus(weights, Times(gradient, rate))};
}

Tensors Momentum(Op op) {
  const auto [weights, old_velocity, rate, gradient, momentum] = OperandsOfUpdate<5>(op, 2, 3);
  const Tensor velocity = Plus(Times(old_velocity, momentum), gradient);
  const Tensor direction = IsNesterov(op) ? Plus(gradient, Times(velocity, momentum)) : velocity;
  return {Minus(weights, Times(direction, rate)), velocity};
}

// Here the velocity includes the rate.
Tensors KerasMomentum(Op op) {
  const auto [weights, old_velocity, rate, gradient, momentum] = OperandsOfUpdate<5>(op, 2, 3);
  const Tensor descent = Times(gradient, rate);
  const Tensor velocity = Minus(Times(old_velocity, momentum), descent);
  const Tensor change = IsNesterov(op) ? Minus(Times(velocity, momentum), descent) : velocity;
  return {Plus(weights, change), velocity};
}

Tensor UnbiasedRate(const Tensor& rate, const Tensor& beta1_power, const Tensor& beta2_power) {
  return Over(Times(rate, RootOf(Complement(beta2_power))), Complement(beta1_power));
}

Tensors Adam(Op op) {
  const auto [weights, old_mean, old_square, beta1_power, beta2_power, rate, beta1, beta2, epsilon,
              gradient] = OperandsOfUpdate<10>(op, 3, 9);
  const Tensor mean = Decayed(old_mean, beta1, gradient);
  const Tensor square = Decayed(old_square, beta2, Times(gradient, gradient));
  const Tensor direction = IsNesterov(op) ? Decayed(mean, beta1, gradient) : mean;
  const Tensor change = Over(direction, Plus(RootOf(square), epsilon));
  return {Minus(weights, Times(change, UnbiasedRate(rate, beta1_power, beta2_power))), mean,
          square};
}

Tensors Amsgrad(Op op) {
  const auto [weights, old_mean, old_square, old_peak, beta1_power, beta2_power, rate, beta1, beta2,
              epsilon, gradient] = OperandsOfUpdate<11>(op, 4, 10);
  const Tensor mean = Decayed(old_mean, beta1, gradient);
  const Tensor square = Decayed(old_square, beta2, Times(gradient, gradient));
  const Tensor peak = Map("maximum", old_peak, square);
  const Tensor change = Over(mean, Plus(RootOf(peak), epsilon));
  const Tensor step = Times(change, UnbiasedRate(rate, beta1_power, beta2_power));
  return {Minus(weights, step), mean, square, peak};
}

Tensors AdaMax(Op op) {
  const auto [weights, old_mean, old_peak, beta1_power, rate, beta1, beta2, epsilon, gradient] =
      OperandsOfUpdate<9>(op, 3, 8);
  const Tensor mean = Decayed(old_mean, beta1, gradient);
  const Tensor peak = Map("maximum", Times(old_peak, beta2), Map("abs", gradient));
  const Tensor change = Over(mean, Plus(peak, epsilon));
  return {Minus(weights, Times(change, Over(rate, Complement(beta1_power)))), mean, peak};
}

// The second version has an epsilon before the gradient.
template <size_t kInputs>
Tensors Adagrad(Op op) {
  const auto operands = OperandsOfUpdate<kInputs>(op, 2, kInputs - 1);
  const Tensor& gradient = operands.back();
  const Tensor epsilon = kInputs == 5 ? operands[3] : ScalarLike(gradient, 0);
  const bool accumulates = op.attrs.Flag("update_slots").value_or(true);
  const Tensor squares = accumulates ? Plus(operands[1], Times(gradient, gradient)) : operands[1];
  const Tensor step = Over(Times(gradient, operands[2]), Plus(RootOf(squares), epsilon));
  return {Minus(operands[0], step), squares};
}

Tensors Adadelta(Op op) {
  const auto [weights, old_square, old_changes, rate, rho, epsilon, gradient] =
      OperandsOfUpdate<7>(op, 3, 6);
  const Tensor square = Decayed(old_square, rho, Times(gradient, gradient));
  const Tensor scale = Over(RootOf(Plus(old_changes, epsilon)), RootOf(Plus(square, epsilon)));
  const Tensor change = Times(scale, gradient);
  const Tensor changes = Decayed(old_changes, rho, Times(change, change));
  return {Minus(weights, Times(change, rate)), square, changes};
}

Tensors RmsProp(Op op) {
  const auto [weights, old_square, old_velocity, rate, rho, momentum, epsilon, gradient] =
      OperandsOfUpdate<8>(op, 3, 7);
  const Tensor square = Decayed(old_square, rho, Times(gradient, gradient));
  const Tensor step = Over(Times(gradient, rate), RootOf(Plus(square, epsilon)));
  const Tensor velocity = Plus(Times(old_velocity, momentum), step);
  return {Minus(weights, velocity), square, velocity};
}

Tensors CenteredRmsProp(Op op) {
  const auto [weights, old_mean, old_square, old_velocity, rate, rho, momentum, epsilon, gradient] =
      OperandsOfUpdate<9>(op, 4, 8);
  const Tensor mean = Decayed(old_mean, rho, gradient);
  const Tensor square = Decayed(old_square, rho, Times(gradient, gradient));
  const Tensor variance = Minus(square, Times(mean, mean));
  const Tensor step = Over(Times(gradient, rate), RootOf(Plus(variance, epsilon)));
  const Tensor velocity = Plus(Times(old_velocity, momentum), step);
  return {Minus(weights, velocity), mean, square, velocity};
}

// A sparse update has ids after its gradient, and is the dense one on the rows that they name.
template <Tensors (*kDense)(Op), size_t kVariables, size_t kGradient>
Tensors OnRows(Op op) {
  const Tensor& ids = op.in(kGradient + 1);
  Need(ids.shape().size() == 1 && !op.in(0).shape().empty(),
       "it needs a vector of indices, and variables with an axis");
  const Shape named = ids.has_values() ? IntegersOf(ids) : Shape();
  if (std::set(named.begin(), named.end()).size() < named.size())
    TfOp::Unsupported("podsim has no kernel for it where an index repeats");
  Tensors operands = op.inputs;
  operands.erase(operands.begin() + kGradient + 1);
  for (size_t i = 0; i < kVariables; ++i) {
    NeedShape(op.in(i), op.in(0).shape());
    operands[i] = GatherAlong(op.in(i), ids);
  }
  Tensors results = kDense({operands, op.attrs});
  op.flops = static_cast<double>(results[0].element_count()) * kVariables;
  CountRowTraffic(op, ids, results[0], /*passes=*/(2 * kVariables) + 1);
  for (size_t i = 0; i < kVariables; ++i)
    results[i] = ScatterRows(op.in(i), ids, results[i], kReplace);
  return results;
}

template <KernelName kName>
Tensors Updating(Op op) {
  return {Elementwise(kName.view(), {op.in(0), op.in(1)})};
}

constexpr auto kOptimizerKernels = std::to_array<TfKernel>({
    {"AssignAdd", kUpdate, Updating<"add">},
    {"AssignSub", kUpdate, Updating<"subtract">},
    {"AssignAddVariableOp", kUpdate, Updating<"add">},
    {"AssignSubVariableOp", kUpdate, Updating<"subtract">},
    {"ApplyGradientDescent", kUpdate, Descend},
    {"ApplyMomentum", kUpdate, Momentum},
    {"ApplyAdam", kUpdate, Adam},
    {"ApplyAdagrad", kUpdate, Adagrad<4>},
    {"ApplyAdadelta", kUpdate, Adadelta},
    {"ApplyRMSProp", kUpdate, RmsProp},
    {"ResourceApplyGradientDescent", kUpdate, Descend},
    {"ResourceApplyMomentum", kUpdate, Momentum},
    {"ResourceApplyKerasMomentum", kUpdate, KerasMomentum},
    {"ResourceApplyAdam", kUpdate, Adam},
    {"ResourceApplyAdamWithAmsgrad", kUpdate, Amsgrad},
    {"ResourceApplyAdaMax", kUpdate, AdaMax},
    {"ResourceApplyAdagrad", kUpdate, Adagrad<4>},
    {"ResourceApplyAdagradV2", kUpdate, Adagrad<5>},
    {"ResourceApplyAdadelta", kUpdate, Adadelta},
    {"ResourceApplyRMSProp", kUpdate, RmsProp},
    {"ResourceApplyCenteredRMSProp", kUpdate, CenteredRmsProp},
    {"ResourceSparseApplyMomentum", kUpdate, OnRows<Momentum, 2, 3>},
    {"ResourceSparseApplyKerasMomentum", kUpdate, OnRows<KerasMomentum, 2, 3>},
    {"ResourceSparseApplyAdagrad", kUpdate, OnRows<Adagrad<4>, 2, 3>},
    {"ResourceSparseApplyAdagradV2", kUpdate, OnRows<Adagrad<5>, 2, 4>},
    {"ResourceSparseApplyAdadelta", kUpdate, OnRows<Adadelta, 3, 6>},
    {"ResourceSparseApplyRMSProp", kUpdate, OnRows<RmsProp, 3, 7>},
});

}  // namespace

absl::Span<const TfKernel> TfOptimizerKernels() { return kOptimizerKernels; }

}  // namespace podsim
