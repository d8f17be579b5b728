// Recipes for element-wise ops, reductions, products and losses.
#include <algorithm>
#include <array>
#include <utility>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/kernel_case.h"

namespace podsim {
namespace {
namespace arithmetic_recipes {

using enum Values;

template <Values kRisky>
void Unary(KernelCase& c) {
  // TensorFlow's CPU kernel gives zeros for integers, which `tf.round` never passes to it.
  if (c.Is("Round")) c.NextDType({DType::kF32, DType::kF64, DType::kF16, DType::kBf16});
  c.Data(c.AnyShape(), c.draft().Perhaps(kRisky));
  if (c.Is("LeakyRelu")) c.Attr("alpha", c.draft().Pick({0.25, 0.1, 2.0}));
  if (c.Is("Cast")) c.Flag("Truncate");
  if (!c.Has("CheckNumerics")) return;
  c.Attr("message", "checked");
  if (c.draft().Has("corner values")) c.KeepAlone();
}

template <Values kRisky>
void Binary(KernelCase& c) {
  Shape first = c.AnyShape();
  Shape second = c.Narrowed(first);
  if (c.draft().Chance(30)) std::swap(first, second);
  c.Data(first, c.draft().Perhaps(kRisky));
  c.Data(second, c.draft().Perhaps(kRisky));
}

// An integer division that overflows stops a CPU.
void Division(KernelCase& c) {
  const Shape shape = c.AnyShape();
  const bool is_float = HoldsFloats(c.NextDType());
  c.Data(shape, is_float ? c.draft().Perhaps(kSpecial) : kRough);
  const Values divisors = c.draft().Pick({kPositive, kPositive, kRough});
  c.Data(c.Narrowed(shape), is_float ? c.draft().Perhaps(kSpecial) : divisors);
  const bool may_divide_by_zero = !is_float && divisors == kRough;
  if (may_divide_by_zero) c.KeepAlone();
}

void Power(KernelCase& c) {
  const Shape shape = c.AnyShape();
  const bool is_float = HoldsFloats(c.NextDType());
  c.Data(shape, c.draft().Perhaps(kSpecial));
  c.Data(c.Narrowed(shape), is_float ? c.draft().Perhaps(kSpecial) : kPositive);
}

void Gradient(KernelCase& c) {
  const Shape shape = c.AnyShape();
  c.Data(shape);
  c.Data(shape);
  if (c.Is("LeakyReluGrad")) c.Attr("alpha", c.draft().Pick({0.25, 0.1}));
}

void Sum(KernelCase& c) {
  const Shape shape = c.AnyShape();
  const int count = c.draft().Between(1, 4);
  c.Repeat(count);
  for (int i = 0; i < count; ++i) c.Data(shape, c.draft().Perhaps(kSpecial));
}

void Clip(KernelCase& c) {
  const Shape shape = c.AnyShape();
  const Shape bounds = c.draft().Chance(50) ? shape : Shape();
  c.Data(shape, HoldsFloats(c.NextDType()) ? kExact : c.draft().Perhaps(kCorners));
  c.Data(bounds);
  c.Data(bounds);
}

void Choice(KernelCase& c) {
  const Shape shape = c.AnyShape();
  const bool picks_rows = !shape.empty() && c.draft().Chance(30);
  c.Data(c.Is("SelectV2") ? c.Narrowed(shape) : (picks_rows ? Shape{shape[0]} : shape));
  c.Data(shape, c.draft().Perhaps(kCorners));
  c.Data(c.Is("SelectV2") ? c.Narrowed(shape) : shape, c.draft().Perhaps(kCorners));
}

bool IsNarrowFloat(DType dtype) { return HoldsFloats(dtype) && SizeOf(dtype) == 2; }

// A long sum in a narrow float depends on its order, and so does any long product of floats.
Shape ShapeToCombine(KernelCase& c, int least_rank) {
  const DType dtype = c.NextDType();
  const bool must_be_short =
      IsNarrowFloat(dtype) || (HoldsFloats(dtype) && (c.Has("Prod") || c.Has("prod")));
  return must_be_short ? c.Sizes(c.draft().Between(least_rank, 2)) : c.AnyShape(least_rank);
}

template <Values kRisky>
void Reduction(KernelCase& c) {
  const Shape shape = ShapeToCombine(c, 0);
  c.Data(shape, c.draft().Perhaps(kRisky));
  Shape axes;
  for (const int axis : c.draft().Shuffled(CountUp(std::ssize(shape)))) {
    if (!c.draft().Chance(50)) axes.push_back(c.Written(axis, shape.size()));
  }
  c.Integers(axes);
  c.Flag("keep_dims");
}

void Scan(KernelCase& c) {
  const Shape shape = ShapeToCombine(c, 1);
  c.Data(shape, c.draft().Perhaps(kSpecial));
  c.Integer(c.Written(c.draft().Below(std::ssize(shape)), shape.size()));
  c.Flag("exclusive");
  c.Flag("reverse");
}

void PlaceOfExtreme(KernelCase& c) {
  const Shape shape = c.AnyShape(1);
  c.Data(shape, HoldsFloats(c.NextDType()) ? kExact : c.draft().Perhaps(kCorners));
  c.Integer(c.Written(c.draft().Below(std::ssize(shape)), shape.size()));
  c.DTypeOf("output_type", {DType::kS32, DType::kS64});
}

void Loss(KernelCase& c) {
  c.Data(ShapeToCombine(c, 0));
  c.AllowRounding();
}

void Product(KernelCase& c) {
  const bool is_batched = c.Has("Batch");
  const Shape batch = is_batched ? c.Sizes(c.draft().Below(3)) : Shape();
  Shape sizes =
      IsNarrowFloat(c.NextDType()) || c.Is("SparseMatMul") ? c.Sizes(3) : c.AnyShape(3, 3);
  const auto matrix = [&](const char* flag, int64_t rows, int64_t columns) {
    return c.Flag(flag) ? Shape{columns, rows} : Shape{rows, columns};
  };
  c.Data(batch + matrix(is_batched ? "adj_x" : "transpose_a", sizes[0], sizes[1]));
  const Shape other_batch = c.Is("BatchMatMul") ? batch : c.Narrowed(batch);
  c.Data(other_batch + matrix(is_batched ? "adj_y" : "transpose_b", sizes[1], sizes[2]));
}

void FusedProduct(KernelCase& c) {
  const Shape sizes = c.Sizes(3);
  c.NextDType({DType::kF32});
  c.Data({sizes[0], sizes[1]});
  c.Data({sizes[1], sizes[2]});
  c.Data({sizes[2]});
  c.Attr("fused_ops", std::vector{"BiasAdd"});
  c.FetchOnlyShapes();
}

void Einsum(KernelCase& c) {
  const Shape sizes = c.Sizes(5);
  const bool has_ellipsis = c.Is("Einsum") && c.draft().Chance(25);
  const Shape batch = has_ellipsis ? c.Sizes(c.draft().Below(3)) : Shape();
  const std::string dots = has_ellipsis ? "..." : "";
  const int count = c.Is("Einsum") ? c.draft().Between(1, 2) : 2;
  if (c.Is("Einsum")) c.Repeat(count);
  std::vector<std::string> terms(count, dots);
  std::string used;
  for (std::string& term : terms) {
    Shape shape = batch;
    for (int left = c.draft().Below(4); left > 0; --left) {
      const int label = c.draft().Below(std::ssize(sizes));
      term += static_cast<char>('a' + label);
      shape.push_back(sizes[label]);
    }
    used += term;
    c.Data(shape);
  }
  std::string result = dots;
  for (const int label : c.draft().Shuffled(CountUp(std::ssize(sizes)))) {
    const auto letter = static_cast<char>('a' + label);
    if (used.find(letter) != std::string::npos && c.draft().Chance(60)) result += letter;
  }
  c.Attr("equation", Cat(Join(terms, ","), "->", result));
  c.AllowRounding();
}

// Its diagonal outweighs the rest of each row, so it is well conditioned and positive definite.
void Matrices(KernelCase& c) {
  const Shape batch = c.Sizes(c.draft().Below(2));
  const int64_t order = c.draft().Between(1, 4);
  std::vector<double> values(podsim::Product(batch) * order * order);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_on_diagonal = i / order % order == i % order;
    values[i] = is_on_diagonal ? 4 : c.draft().Below(4) / 4.0;
  }
  c.Listed(batch + Shape{order, order}, values);
  if (c.Has("Solve")) {
    c.Data(batch + Shape{order, c.draft().Between(1, 3)});
    c.Flag("adjoint");
  }
  c.AllowRounding();
  if (!c.Is("MatrixSolve")) c.FetchOnlyShapes();
}

void Fourier(KernelCase& c) {
  const std::string reals = c.Constant(c.draft().TensorOf(DType::kF32, c.Sizes(3)));
  c.Input(c.Node("Complex", {reals, reals}));
  c.FetchOnlyShapes();
}

void Bias(KernelCase& c) {
  const bool is_channels_first = c.draft().Chance(30);
  const int least_rank = is_channels_first ? 3 : 2;
  const Shape shape =
      c.Is("BiasAdd") ? c.AnyShape(least_rank, 4) : c.Sizes(c.draft().Between(least_rank, 3));
  if (is_channels_first) c.Attr("data_format", "NCHW");
  c.Data(shape);
  if (c.Is("BiasAdd")) c.Data({is_channels_first ? shape[1] : shape.back()});
}

void Softmax(KernelCase& c) {
  const Shape shape = c.Has("Entropy") ? c.Sizes(2) : ShapeToCombine(c, 1);
  c.Data(shape);
  if (c.Has("Sparse")) {
    c.Indices({shape[0]}, shape[1]);
  } else if (c.Has("Entropy")) {
    c.Data(shape, kPositive);
  }
  c.AllowRounding();
}

// In inference TensorFlow leaves the last outputs uninitialised, and its CPU has no NCHW gradient.
void BatchNorm(KernelCase& c) {
  const bool is_training = c.Flag("is_training");
  const bool is_gradient = c.Has("Grad");
  const bool is_channels_first = (is_training || !is_gradient) && c.draft().Chance(30);
  if (is_channels_first) c.Attr("data_format", "NCHW");
  c.Attr("epsilon", c.draft().Pick({0.25, 0.01}));
  const Shape image = c.Sizes(4);
  const Shape channels = {is_channels_first ? image[1] : image[3]};
  c.Data(image);
  c.Data(is_gradient ? image : channels);
  c.Data(channels);
  c.Data(channels);
  c.Data(channels, kPositive);
  if (c.Is("FusedBatchNormGradV3")) c.Scalar(0);
  if (!is_gradient && c.draft().Chance(40)) c.Attr("exponential_avg_factor", 0.25);
  c.FetchFirst(is_gradient || !is_training ? 3 : 5);
  c.AllowRounding();
}

constexpr auto kRecipes = std::to_array<KernelRecipe>({
    {"Neg Abs Sign Floor Ceil Round Rint Square Reciprocal Inv Sqrt Rsqrt IsNan IsInf IsFinite "
     "LogicalNot Invert Relu Relu6 LeakyRelu Cast ZerosLike OnesLike",
     Unary<kCorners>},
    {"Exp Expm1 Log Log1p Tanh Sigmoid Sin Cos Tan Erf Erfc Acos Acosh Asin Asinh Atan Atanh "
     "Cosh Sinh Softsign Softplus Selu Elu CheckNumerics CheckNumericsV2",
     Unary<kSpecial>},
    {"Add AddV2 Sub Mul Maximum Minimum LogicalAnd LogicalOr Equal NotEqual Less LessEqual "
     "Greater GreaterEqual BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift",
     Binary<kCorners>},
    {"SquaredDifference Atan2 DivNoNan MulNoNan Xdivy Xlogy Xlog1py", Binary<kSpecial>},
    {"RealDiv Div FloorDiv FloorMod TruncateDiv TruncateMod Mod", Division},
    {"Pow", Power},
    {"TanhGrad SigmoidGrad ReluGrad LeakyReluGrad EluGrad SeluGrad Relu6Grad SoftplusGrad "
     "SoftsignGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad",
     Gradient},
    {"AddN", Sum},
    {"ClipByValue", Clip},
    {"Select SelectV2", Choice},
    {"Max Min Any All", Reduction<kCorners>},
    {"Sum Prod", Reduction<kSpecial>},
    {"Mean", Reduction<kRough>},
    {"Cumsum Cumprod", Scan},
    {"ArgMax ArgMin", PlaceOfExtreme},
    {"L2Loss", Loss},
    {"MatMul SparseMatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", Product},
    {"_FusedMatMul", FusedProduct},
    {"Einsum XlaEinsum", Einsum},
    {"Cholesky MatrixInverse MatrixDeterminant LogMatrixDeterminant MatrixSolve "
     "MatrixTriangularSolve",
     Matrices},
    {"FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", Fourier},
    {"BiasAdd BiasAddGrad", Bias},
    {"Softmax LogSoftmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits",
     Softmax},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 FusedBatchNormGrad FusedBatchNormGradV2 "
     "FusedBatchNormGradV3",
     BatchNorm},
});

}  // namespace arithmetic_recipes
}  // namespace

absl::Span<const KernelRecipe> ArithmeticRecipes() { return arithmetic_recipes::kRecipes; }

}  // namespace podsim
