// Ops that put a tensor's elements in another order, or pick some by their place.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/contraction.h"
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

Tensors ReverseV2(Op op) {
  Need(op.in(1).shape().size() == 1, "its axes must be a vector");
  Shape axes = op.Vector(1);
  for (int64_t& axis : axes) axis = TfOp::Axis(axis, op.in(0).shape().size());
  return {Reverse(op.in(0), axes)};
}

Tensors Roll(Op op) {
  Need(!op.in(0).shape().empty(), "its input needs an axis");
  NeedShape(op.in(1), op.in(2).shape());
  if (!op.in(1).has_values()) return {WithoutValues(op.in(0))};
  const Shape shifts = op.Vector(1);
  const Shape axes = op.Vector(2);
  Tensor x = op.in(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = TfOp::Axis(axes[i], x.shape().size());
    const int64_t size = x.shape()[axis];
    if (size == 0) continue;
    const int64_t cut = (size - (shifts[i] % size)) % size;
    x = Concatenate({SliceAlong(x, axis, cut, size), SliceAlong(x, axis, 0, cut)}, axis);
  }
  return {x};
}

// REFLECT leaves out the element at the edge, and SYMMETRIC repeats it.
int64_t SkippedByMirror(Op op) {
  const std::string mode = op.attrs.Text("mode").value_or("");
  Need(mode == "REFLECT" || mode == "SYMMETRIC", "its mode must be REFLECT or SYMMETRIC");
  return mode == "REFLECT" ? 1 : 0;
}

// The padding on each side of an axis is the mirror image of the range that this gives.
std::array<SliceRange, 2> MirroredRanges(Op op, int64_t size, const Padding& padding) {
  const int64_t skipped = SkippedByMirror(op);
  Need(std::max(padding.low, padding.high) <= size - skipped, "a padding is larger than its axis");
  return {{{skipped, skipped + padding.low}, {size - skipped - padding.high, size - skipped}}};
}

Tensors MirrorPad(Op op) {
  Tensor x = op.in(0);
  const std::vector<Padding> paddings = op.Paddings(1, x.shape().size());
  for (int64_t axis = 0; axis < std::ssize(paddings); ++axis) {
    const auto [low, high] = MirroredRanges(op, x.shape()[axis], paddings[axis]);
    const Tensor before = Reverse(SliceAlong(x, axis, low.start, low.limit), {axis});
    const Tensor after = Reverse(SliceAlong(x, axis, high.start, high.limit), {axis});
    x = Concatenate({before, x, after}, axis);
  }
  return {x};
}

// Folds each edge back onto the range that it mirrored.
Tensors MirrorPadGrad(Op op) {
  Tensor slope = op.in(0);
  const std::vector<Padding> paddings = op.Paddings(1, slope.shape().size());
  for (int64_t axis = 0; axis < std::ssize(paddings); ++axis) {
    const int64_t start = paddings[axis].low;
    const int64_t limit = slope.shape()[axis] - paddings[axis].high;
    const auto [low, high] = MirroredRanges(op, limit - start, paddings[axis]);
    const auto folded = [&](int64_t edge, const SliceRange& onto) {
      std::vector<Padding> around(paddings.size());
      around[axis] = {onto.start, limit - start - onto.limit};
      const Tensor part = SliceAlong(slope, axis, edge, edge + onto.limit - onto.start);
      return Pad(Reverse(part, {axis}), ScalarLike(slope, 0), around);
    };
    const Tensor inner = SliceAlong(slope, axis, start, limit);
    slope = Map("add", Map("add", inner, folded(0, low)), folded(limit, high));
  }
  return {slope};
}

// A tensor in space is [batch, blocks 1, place in block 1, blocks 2, place 2..., rest]. In the
// batch it is [place 1, place 2..., batch, blocks 1, blocks 2..., rest]. This order takes the
// first to the second.
Shape BatchedOrder(int64_t spatial_axes) {
  Shape order;
  for (int64_t i = 1; i <= spatial_axes; ++i) order.push_back(2 * i);
  order.push_back(0);
  for (int64_t i = 1; i <= spatial_axes; ++i) order.push_back((2 * i) - 1);
  order.push_back((2 * spatial_axes) + 1);
  return order;
}

Shape BlockOf(Op op) {
  Shape block = op.Vector(1);
  Need(op.in(1).shape().size() == 1 && block.size() < op.in(0).shape().size(),
       "its input needs a batch, and an axis for each size of its block");
  Need(std::ranges::all_of(block, [](int64_t size) { return size >= 1; }),
       "its block's sizes must be positive");
  return block;
}

// Of the spatial axes, from input 2, and none for the others.
std::vector<Padding> SpatialEdges(Op op, size_t spatial_axes) {
  std::vector<Padding> edges = op.Paddings(2, spatial_axes);
  edges.insert(edges.begin(), Padding());
  edges.resize(op.in(0).shape().size());
  return edges;
}

Tensors SpaceToBatchND(Op op) {
  const Shape block = BlockOf(op);
  const Tensor padded = Pad(op.in(0), ScalarLike(op.in(0), 0), SpatialEdges(op, block.size()));
  Shape shape = padded.shape();
  Shape split = {shape[0]};
  for (size_t i = 0; i < block.size(); ++i) {
    Need(shape[i + 1] % block[i] == 0, "a size of ", shape[i + 1], " does not divide by ",
         block[i]);
    shape[i + 1] /= block[i];
    split.insert(split.end(), {shape[i + 1], block[i]});
  }
  split.push_back(Product(Shape(shape.begin() + std::ssize(block) + 1, shape.end())));
  shape[0] = SaturatingMultiply(shape[0], Product(block));
  return {Reshape(Transpose(Reshape(padded, split), BatchedOrder(std::ssize(block))), shape)};
}

Tensors BatchToSpaceND(Op op) {
  const Shape block = BlockOf(op);
  Shape shape = op.in(0).shape();
  Need(shape[0] % Product(block) == 0, "its batch does not divide by its block's size");
  shape[0] /= Product(block);
  const auto rest = shape.begin() + std::ssize(block) + 1;
  Shape split = Joined(block, {shape.begin(), rest});
  split.push_back(Product(Shape(rest, shape.end())));
  for (size_t i = 0; i < block.size(); ++i)
    shape[i + 1] = SaturatingMultiply(shape[i + 1], block[i]);
  const Shape order = InverseOrder(BatchedOrder(std::ssize(block)));
  const Tensor whole = Reshape(Transpose(Reshape(op.in(0), split), order), shape);
  std::vector<SliceRange> kept;
  for (const Padding& crop : SpatialEdges(op, block.size()))
    kept.push_back({crop.low, shape[kept.size()] - crop.high});
  return {Slice(whole, kept)};
}

// Moves square blocks of an image's pixels into its channels, or back.
template <bool kToDepth>
Tensors MoveBlocks(Op op) {
  const int64_t block = op.attrs.Integer("block_size").value_or(0);
  Need(op.in(0).shape().size() == 4 && block >= 2, "it needs an image, and a block_size above 1");
  const Shape order = op.IsChannelsFirst() ? Shape{0, 2, 3, 1} : Shape{0, 1, 2, 3};
  const Tensor image = Transpose(op.in(0), order);
  const Shape& shape = image.shape();
  const int64_t area = SaturatingMultiply(block, block);
  const bool divides =
      kToDepth ? shape[1] % block == 0 && shape[2] % block == 0 : shape[3] % area == 0;
  Need(divides, op.in(0).TypeString(), " does not divide into blocks of ", block);
  Shape split = {shape[0], shape[1], shape[2], block, block, shape[3] / area};
  Shape result = {shape[0], SaturatingMultiply(shape[1], block),
                  SaturatingMultiply(shape[2], block), split[5]};
  if (kToDepth) {
    split = {shape[0], shape[1] / block, block, shape[2] / block, block, shape[3]};
    result = {shape[0], split[1], split[3], SaturatingMultiply(shape[3], area)};
  }
  const Tensor moved = Transpose(Reshape(image, split), {0, 1, 3, 2, 4, 5});
  return {Transpose(Reshape(moved, result), InverseOrder(order))};
}

// A matrix that has each element's column less its row, which is the number of its diagonal.
Tensor DiagonalNumbers(const Tensor& matrices) {
  const Shape& shape = matrices.shape();
  Need(shape.size() >= 2, "its input must be matrices");
  const Shape matrix(shape.end() - 2, shape.end());
  if (!matrices.has_values()) return Blank(DType::kS64, matrix);
  return Map("subtract", Iota(DType::kS64, matrix, 1), Iota(DType::kS64, matrix, 0));
}

// A negative count keeps the whole triangle.
Tensors MatrixBandPart(Op op) {
  const Tensor diagonals = DiagonalNumbers(op.in(0));
  const Tensor zero = ScalarLike(op.in(0), 0);
  Tensor band = op.in(0);
  for (const size_t side : {0, 1}) {
    NeedShape(op.in(1 + side), {});
    const int64_t count = op.Integer(1 + side);
    Need(count <= diagonals.shape()[side], "it has fewer than ", count, " diagonals on one side");
    if (count < 0) continue;
    const Tensor distances = side == 0 ? Map("negate", diagonals) : diagonals;
    band = Where(distances, Comparison::kLe, Positions({count}), band, zero);
  }
  return {band};
}

int64_t ChosenDiagonal(Op op, size_t input) {
  const Shape range = op.Vector(input);
  Need(range.size() == 1 || range.size() == 2, "its k must be one number or two");
  if (range.front() != range.back())
    TfOp::Unsupported("podsim has a kernel for it only for a single diagonal");
  return range[0];
}

// The shape of that diagonal of each matrix.
Shape ShapeOfDiagonal(const Shape& matrices, int64_t diagonal) {
  Need(matrices.size() >= 2, "its input must be matrices");
  const int64_t rows = matrices[matrices.size() - 2] + std::min<int64_t>(diagonal, 0);
  const int64_t columns = matrices.back() - std::max<int64_t>(diagonal, 0);
  Need(diagonal == 0 || (diagonal < 0 ? rows : columns) > 0, "there is no diagonal ", diagonal);
  return Joined({matrices.begin(), matrices.end() - 2}, {std::min(rows, columns)});
}

// Each of the values is spread along its row, where only the diagonal takes it.
Tensor WithDiagonal(const Tensor& matrices, const Tensor& values, int64_t diagonal) {
  NeedShape(values, ShapeOfDiagonal(matrices.shape(), diagonal));
  const int64_t rows = matrices.shape()[matrices.shape().size() - 2];
  const int64_t first_row = std::max<int64_t>(-diagonal, 0);
  std::vector<Padding> paddings(values.shape().size());
  paddings.back() = {first_row, rows - first_row - values.shape().back()};
  const Tensor by_row = Pad(values, ScalarLike(values, 0), paddings);
  return Where(DiagonalNumbers(matrices), Comparison::kEq, Positions({diagonal}),
               Reshape(by_row, Joined(by_row.shape(), {1})), matrices);
}

// A size of -1 is the least that holds the diagonal. With two, the matrices are square.
Tensors MatrixDiagV3(Op op) {
  const Shape& shape = op.in(0).shape();
  Need(!shape.empty(), "its diagonal needs an axis");
  for (const size_t i : {2, 3, 4}) NeedShape(op.in(i), {});
  const int64_t diagonal = ChosenDiagonal(op, 1);
  const int64_t least_rows = shape.back() - std::min<int64_t>(diagonal, 0);
  const int64_t least_columns = shape.back() + std::max<int64_t>(diagonal, 0);
  Shape matrix = {op.Integer(2), op.Integer(3)};
  if (matrix == Shape{-1, -1}) matrix.assign(2, std::max(least_rows, least_columns));
  if (matrix[0] == -1) matrix[0] = least_rows;
  if (matrix[1] == -1) matrix[1] = least_columns;
  const Shape result = Joined({shape.begin(), shape.end() - 1}, matrix);
  if (matrix[0] >= least_rows && matrix[1] >= least_columns && shape.back() == 0)
    return {op.Spread(op.in(4), result)};
  return {WithDiagonal(op.Spread(op.in(4), result), op.in(0), diagonal)};
}

Tensors MatrixDiagPartV3(Op op) {
  const Tensor& matrices = op.in(0);
  NeedShape(op.in(2), {});
  const int64_t diagonal = ChosenDiagonal(op, 1);
  Shape shape = ShapeOfDiagonal(matrices.shape(), diagonal);
  const int64_t length = shape.back();
  const int64_t columns = matrices.shape().back();
  shape.back() = matrices.shape()[shape.size() - 1] * columns;
  const int64_t first = length == 0 ? 0 : std::max(diagonal, -diagonal * columns);
  const int64_t limit = length == 0 ? 0 : first + ((length - 1) * (columns + 1)) + 1;
  return {SliceAlong(Reshape(matrices, shape), std::ssize(shape) - 1, first, limit, columns + 1)};
}

constexpr auto kRearrangingKernels = std::to_array<TfKernel>({
    {"ReverseV2", kPlain, ReverseV2},
    {"Roll", kPlain, Roll},
    {"MirrorPad", kPlain, MirrorPad},
    {"MirrorPadGrad", kPlain, MirrorPadGrad},
    {"SpaceToBatchND", kPlain, SpaceToBatchND},
    {"BatchToSpaceND", kPlain, BatchToSpaceND},
    {"SpaceToDepth", kPlain, MoveBlocks<true>},
    {"DepthToSpace", kPlain, MoveBlocks<false>},
    {"MatrixBandPart", kPlain, MatrixBandPart},
    {"MatrixDiagV3", kPlain, MatrixDiagV3},
    {"MatrixDiagPartV3", kPlain, MatrixDiagPartV3},
    {"MatrixSetDiagV3", kPlain,
     [](Op op) -> Tensors { return {WithDiagonal(op.in(0), op.in(1), ChosenDiagonal(op, 2))}; }},
});

}  // namespace

absl::Span<const TfKernel> TfRearrangingKernels() { return kRearrangingKernels; }

}  // namespace podsim
