// Matrix products, and the linear algebra and transforms whose cost follows from their shapes.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/einsum.h"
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

Shape BatchOf(const Tensor& matrices) {
  Need(matrices.shape().size() >= 2, "its operands must be matrices");
  return {matrices.shape().begin(), matrices.shape().end() - 2};
}

Shape MatrixOf(const Tensor& matrices) {
  return {matrices.shape().begin() + std::ssize(BatchOf(matrices)), matrices.shape().end()};
}

Tensors Multiply(Op op, const char* first_flag, const char* second_flag) {
  const Shape batch = BroadcastShapes(BatchOf(op.in(0)), BatchOf(op.in(1)));
  const int64_t rank = std::ssize(batch);
  const int64_t lhs_depth = op.attrs.Flag(first_flag).value_or(false) ? rank : rank + 1;
  const int64_t rhs_depth = op.attrs.Flag(second_flag).value_or(false) ? rank + 1 : rank;
  const DType dtype = op.dtype == DType::kUnknown ? op.in(0).dtype() : op.dtype;
  const bool has_values = AllHaveValues(op.inputs) && IsStandard(dtype);
  const auto spread = [&](const Tensor& x) {
    const Shape shape = Joined(batch, MatrixOf(x));
    return has_values ? BroadcastTo(Convert(x, dtype), shape) : Blank(dtype, shape);
  };
  const Tensor lhs = spread(op.in(0));
  const Tensor rhs = spread(op.in(1));
  if (lhs.shape()[lhs_depth] != rhs.shape()[rhs_depth])
    Need(false, "it cannot multiply ", op.in(0).TypeString(), " by ", op.in(1).TypeString());
  const Shape leading = Others({}, rank);
  Tensor product = Dot(lhs, rhs, {leading, leading, {lhs_depth}, {rhs_depth}}, dtype);
  op.flops = 2 * static_cast<double>(product.element_count()) *
             static_cast<double>(lhs.shape()[lhs_depth]);
  const Shape matrix = MatrixOf(product);
  op.shape = KernelShape::Product(PrecisionOf(op.in(0).dtype()), matrix[0], matrix[1],
                                  lhs.shape()[lhs_depth]);
  return {std::move(product)};
}

Tensors MatMul(Op op) {
  Need(op.in(0).shape().size() == 2 && op.in(1).shape().size() == 2,
       "its operands must be matrices");
  return Multiply(op, "transpose_a", "transpose_b");
}

Tensors BatchMatMul(Op op) { return Multiply(op, "adj_x", "adj_y"); }

Tensors BatchMatMulV1(Op op) {
  Need(BatchOf(op.in(0)) == BatchOf(op.in(1)),
       "its operands' batches differ, and only BatchMatMulV2 broadcasts");
  return BatchMatMul(op);
}

Tensors EinsumOp(Op op) {
  EinsumResult result = Einsum(op.attrs.Text("equation").value_or(""), op.inputs);
  op.flops = result.flops;
  // Without a sum of products, the matrix units have nothing to do.
  if (result.depth > 1)
    op.shape = KernelShape::Product(PrecisionOf(op.in(0).dtype()), result.rows, result.columns,
                                    result.depth);
  return {std::move(result.tensor)};
}

// The rest have a shape and a cost, and no values. The counts are the leading terms of the usual
// algorithms on real numbers: LU and Cholesky factorisation, substitution, and a radix-2 FFT.

Tensors FusedMatMul(Op op) { return {WithoutValues(MatMul(op)[0])}; }

double OrderOf(const Tensor& squares) {
  const Shape matrix = MatrixOf(squares);
  Need(matrix[0] == matrix[1], "it needs square matrices, and gets ", squares.TypeString());
  return static_cast<double>(matrix[0]);
}

// n^3 for each matrix.
double CubeOf(const Tensor& squares) {
  return OrderOf(squares) * static_cast<double>(squares.element_count());
}

Tensors Cholesky(Op op) {
  op.flops = CubeOf(op.in(0)) / 3;
  return {WithoutValues(op.in(0))};
}

Tensors MatrixInverse(Op op) {
  op.flops = 2 * CubeOf(op.in(0));
  return {WithoutValues(op.in(0))};
}

Tensors MatrixDeterminant(Op op) {
  op.flops = 2 * CubeOf(op.in(0)) / 3;
  return Tensors(op.outputs, Blank(op.in(0).dtype(), BatchOf(op.in(0))));
}

Tensors TriangularSolve(Op op) {
  Need(MatrixOf(op.in(0))[0] == MatrixOf(op.in(1))[0], "its operands differ in their rows");
  const Shape batch = BroadcastShapes(BatchOf(op.in(0)), BatchOf(op.in(1)));
  Tensor solution = Blank(op.in(1).dtype(), Joined(batch, MatrixOf(op.in(1))));
  op.flops = OrderOf(op.in(0)) * static_cast<double>(solution.element_count());
  return {std::move(solution)};
}

// Gauss-Jordan elimination with partial pivoting. A row of `system` has `order` coefficients and
// then its right-hand sides, which become the solution.
void Eliminate(absl::Span<double> system, int64_t order, int64_t width) {
  const auto row_of = [&](int64_t row) { return system.subspan(row * width, width); };
  for (int64_t column = 0; column < order; ++column) {
    const absl::Span<double> pivot = row_of(column);
    for (int64_t row = column + 1; row < order; ++row) {
      if (std::fabs(row_of(row)[column]) > std::fabs(pivot[column]))
        std::ranges::swap_ranges(row_of(row), pivot);
    }
    const double leading = pivot[column];
    Need(std::fabs(leading) > 0, "its matrix is not invertible");
    for (double& value : pivot) value /= leading;
    for (int64_t row = 0; row < order; ++row) {
      if (row == column) continue;
      const double factor = row_of(row)[column];
      for (int64_t i = column; i < width; ++i) row_of(row)[i] -= factor * pivot[i];
    }
  }
}

// Alone among these it has values, since Keras's perspective transforms need them.
Tensors MatrixSolve(Op op) {
  Need(BatchOf(op.in(0)) == BatchOf(op.in(1)), "its operands' batches differ");
  const Tensor blank = TriangularSolve(op)[0];
  op.flops = (2 * CubeOf(op.in(0)) / 3) + (2 * *op.flops);
  if (!AllHaveValues(op.inputs)) return {blank};
  if (blank.element_count() == 0) return {op.in(1)};
  const int64_t last = std::ssize(blank.shape()) - 1;
  Shape axes = Others({}, blank.shape().size());
  if (op.attrs.Flag("adjoint").value_or(false)) std::swap(axes[last - 1], axes[last]);
  const Tensor systems = Concatenate({Transpose(op.in(0), axes), op.in(1)}, last);
  const int64_t order = MatrixOf(systems)[0];
  const int64_t width = MatrixOf(systems)[1];
  std::vector<double> values = systems.ToDoubles();
  for (int64_t start = 0; start < std::ssize(values); start += order * width)
    Eliminate(absl::MakeSpan(values).subspan(start, order * width), order, width);
  return {SliceAlong(WithReals(systems, values), last, order, width)};
}

template <size_t kAxes>
Tensors Fourier(Op op) {
  const Shape& shape = op.in(0).shape();
  Need(shape.size() >= kAxes, "its input needs at least ", Counted(kAxes, "axis", "axes"));
  const int64_t length = std::max<int64_t>(Product(Shape(shape.end() - kAxes, shape.end())), 1);
  op.flops = 5 * static_cast<double>(op.in(0).element_count()) * std::log2(length);
  return {WithoutValues(op.in(0))};
}

constexpr auto kProductKernels = std::to_array<TfKernel>({
    {"MatMul", kHeavy, MatMul},
    {"SparseMatMul", kHeavy, MatMul},
    {"_FusedMatMul", kHeavy, FusedMatMul},
    {"BatchMatMul", kHeavy, BatchMatMulV1},
    {"BatchMatMulV2", kHeavy, BatchMatMul},
    {"BatchMatMulV3", kHeavy, BatchMatMul},
    {"Einsum", kHeavy, EinsumOp},
    {"XlaEinsum", kHeavy, EinsumOp},
    {"Cholesky", kHeavy, Cholesky},
    {"MatrixInverse", kHeavy, MatrixInverse},
    {"MatrixDeterminant", kHeavy, MatrixDeterminant},
    {"LogMatrixDeterminant", kHeavy, MatrixDeterminant},
    {"MatrixSolve", kHeavy, MatrixSolve},
    {"MatrixTriangularSolve", kHeavy, TriangularSolve},
    {"FFT", kHeavy, Fourier<1>},
    {"IFFT", kHeavy, Fourier<1>},
    {"FFT2D", kHeavy, Fourier<2>},
    {"IFFT2D", kHeavy, Fourier<2>},
    {"FFT3D", kHeavy, Fourier<3>},
    {"IFFT3D", kHeavy, Fourier<3>},
});

}  // namespace

absl::Span<const TfKernel> TfProductKernels() { return kProductKernels; }

}  // namespace podsim
