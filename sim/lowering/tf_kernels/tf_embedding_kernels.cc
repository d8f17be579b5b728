// The ops of embeddings: they deal ids out to the parts of a table, look rows up, put the rows
// back in order, combine them, and update the table. All are a gather or a scatter of rows.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/gather_scatter.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

void NeedIndicesBelow(const Tensor& indices, int64_t limit) {
  if (!indices.has_values()) return;
  for (const int64_t index : IntegersOf(indices))
    Need(index >= 0 && index < limit, "the index ", index, " is not in [0, ", limit, ")");
}

// A lookup or an update touches the rows that it names, and not the whole table.
void CountRowTraffic(Op op, const Tensor& indices, const Tensor& rows, int64_t passes) {
  op.bytes = SaturatingAdd(indices.byte_size(), SaturatingMultiply(passes, rows.byte_size()));
}

Tensor GatherAlong(const Tensor& table, const Tensor& indices, int64_t axis, int64_t batch) {
  const Shape& shape = table.shape();
  const int64_t rank = std::ssize(indices.shape());
  NeedIndicesBelow(indices, shape[axis]);
  IndexDimensions dimensions{.collapsed = {axis},
                             .indexed = {axis},
                             .operand_batch = Others({}, batch),
                             .indices_batch = Others({}, batch),
                             .index_vector = rank};
  for (int64_t i = batch; i < std::ssize(shape); ++i) {
    if (i != axis) dimensions.within_slice.push_back(i < axis ? i : i - 1 + rank - batch);
  }
  if (shape[axis] == 0 && indices.element_count() == 0) {
    const Shape picked(indices.shape().begin() + batch, indices.shape().end());
    const Shape before = Joined({shape.begin(), shape.begin() + axis}, picked);
    return Reshape(table, Joined(before, {shape.begin() + axis + 1, shape.end()}));
  }
  Shape sizes = shape;
  std::fill_n(sizes.begin(), batch, 1);
  sizes[axis] = 1;
  return Gather(table, indices, dimensions, sizes);
}

Tensors GatherOp(Op op) {
  const int64_t rank = std::ssize(op.in(1).shape());
  const int64_t given = op.attrs.Integer("batch_dims").value_or(0);
  const int64_t batch = given < 0 ? given + rank : given;
  const int64_t axis =
      TfOp::Axis(op.inputs.size() > 2 ? op.Integer(2) : batch, op.in(0).shape().size());
  Need(batch >= 0 && batch <= std::min(axis, rank), "its batch_dims do not suit its axis");
  Tensor rows = GatherAlong(op.in(0), op.in(1), axis, batch);
  CountRowTraffic(op, op.in(1), rows, /*passes=*/2);
  return {std::move(rows)};
}

// `data` has a row for each of `ids`. This gives them along one axis.
Tensor RowsFor(const Tensor& data, const Tensor& ids) {
  const Shape& shape = data.shape();
  const size_t rank = ids.shape().size();
  Need(shape.size() >= rank && std::equal(ids.shape().begin(), ids.shape().end(), shape.begin()),
       "the shape of ", data.TypeString(), " must start with that of ", ids.TypeString());
  return Reshape(
      data, Joined({ids.element_count()}, {shape.begin() + std::ssize(ids.shape()), shape.end()}));
}

Tensor Flattened(const Tensor& tensor) { return Reshape(tensor, {tensor.element_count()}); }

Tensor Positions(const Shape& values) {
  return IntegerTensor(DType::kS64, {std::ssize(values)}, values);
}

// Combines each row into the table's row of its id, in order. A negative id drops its row.
Tensor ScatterRows(const Tensor& table, const Tensor& ids, const Tensor& rows,
                   const Combiner& combiner) {
  if (!AllHaveValues({table, ids, rows})) return WithoutValues(table);
  if (table.element_count() == 0) return table;
  const IndexDimensions dimensions{.within_slice = Others({0}, rows.shape().size()),
                                   .collapsed = {0},
                                   .indexed = {0},
                                   .index_vector = 1};
  return Scatter({table}, Flattened(ids), {rows}, dimensions, combiner)[0];
}

Combiner Replacing() {
  return {.apply = [](const Tensors& old_and_new) { return Tensors{old_and_new[1]}; }};
}

Tensor ZeroRows(Op op, const Tensor& rows, int64_t count) {
  Shape shape = rows.shape();
  shape[0] = count;
  Tensor blank = Blank(rows.dtype(), shape);
  return rows.has_values() && op.Fills(shape) ? WithBytes(blank, RoomFor(blank)) : blank;
}

Tensors DynamicPartition(Op op) {
  const Tensor rows = RowsFor(op.in(0), op.in(1));
  const Shape parts = op.Integers(1);
  NeedIndicesBelow(op.in(1), static_cast<int64_t>(op.outputs));
  std::vector<Shape> members(op.outputs);
  for (int64_t row = 0; row < std::ssize(parts); ++row) members[parts[row]].push_back(row);
  Tensors results;
  for (const Shape& own : members) results.push_back(GatherAlong(rows, Positions(own), 0, 0));
  return results;
}

// TensorFlow leaves a row that no index names uninitialised, so then there are no values.
Tensors DynamicStitch(Op op) {
  const size_t count = op.inputs.size() / 2;
  Shape targets;
  Tensors pieces;
  for (size_t i = 0; i < count; ++i) {
    targets = Joined(std::move(targets), op.Integers(i));
    pieces.push_back(RowsFor(op.in(count + i), op.in(i)));
  }
  const Tensor rows = Concatenate(pieces, 0);
  std::map<int64_t, int64_t> last_writers;
  for (int64_t row = 0; row < std::ssize(targets); ++row) {
    Need(targets[row] >= 0, "the index ", targets[row], " is negative");
    last_writers[targets[row]] = row;
  }
  Shape shape = rows.shape();
  shape[0] = targets.empty() ? 0 : last_writers.rbegin()->first + 1;
  if (shape[0] != std::ssize(last_writers)) return {Blank(rows.dtype(), shape)};
  Shape sources;
  for (const auto& [target, row] : last_writers) sources.push_back(row);
  return {GatherAlong(rows, Positions(sources), 0, 0)};
}

Tensors Unique(Op op) {
  const Tensor& x = op.in(0);
  Need(x.shape().size() == 1, "its input must be a vector");
  if (IsFloat(x.dtype())) TfOp::Unsupported("podsim has a kernel for it only on integers");
  if (!x.has_values()) TfOp::Unsupported("its result's shape depends on the values of input 0");
  std::map<int64_t, int64_t> places;
  Shape distinct;
  Shape indices;
  for (const int64_t value : IntegersOf(x)) {
    const auto [place, is_new] = places.try_emplace(value, std::ssize(distinct));
    if (is_new) distinct.push_back(value);
    indices.push_back(place->second);
  }
  return {WithIntegers(Blank(x.dtype(), {std::ssize(distinct)}), distinct),
          IntegerTensor(op.attrs.Type("out_idx").value_or(DType::kS32), x.shape(), indices)};
}

Tensor SumSegments(Op op, const Tensor& rows, const Tensor& ids, int64_t count) {
  if (ids.has_values()) {
    for (const int64_t id : IntegersOf(ids))
      Need(id < count, "the segment ", id, " is not in [0, ", count, ")");
  }
  op.flops = static_cast<double>(rows.element_count());
  return ScatterRows(ZeroRows(op, rows, count), ids, rows, {FindElementwise("add")});
}

Tensors UnsortedSegmentSum(Op op) {
  return {SumSegments(op, RowsFor(op.in(0), op.in(1)), op.in(1), op.Integer(2))};
}

enum class Combination : uint8_t { kSum, kMean, kSqrtN };

// Input `ids` has the sorted segments of `data`'s rows. Any input after it is their number.
Tensor CombineSorted(Op op, Combination combination, const Tensor& data, size_t ids) {
  const Tensor& segments = op.in(ids);
  Need(segments.shape().size() == 1, "its segment ids must be a vector");
  const bool has_count = op.inputs.size() > ids + 1;
  const Shape values = segments.has_values() || !has_count ? op.Integers(ids) : Shape();
  Need(std::ranges::is_sorted(values) && (values.empty() || values[0] >= 0),
       "its segment ids must be sorted, and not negative");
  const int64_t implied = values.empty() ? 0 : values.back() + 1;
  const int64_t count = has_count ? op.Integer(ids + 1) : implied;
  const Tensor rows = RowsFor(data, segments);
  if (combination == Combination::kSum) return SumSegments(op, rows, segments, count);
  Shape column(rows.shape().size(), 1);
  column[0] = rows.shape()[0];
  const DType wide = IsFloat(rows.dtype()) ? DType::kF64 : DType::kS64;
  const Tensor ones = Convert(BroadcastTo(ScalarLike(rows, 1), column), wide);
  Tensor divisors = Map("maximum", SumSegments(op, ones, segments, count), 1);
  if (combination == Combination::kSqrtN) divisors = Map("sqrt", divisors);
  const Tensor sums = SumSegments(op, Convert(rows, wide), segments, count);
  return Convert(Map("divide", sums, divisors), rows.dtype());
}

template <Combination kCombination>
Tensors Segment(Op op) {
  return {CombineSorted(op, kCombination, op.in(0), 1)};
}

template <Combination kCombination>
Tensors SparseSegment(Op op) {
  Need(!op.in(0).shape().empty() && op.in(1).shape().size() == 1,
       "it needs rows, and a vector of indices");
  const Tensor rows = GatherAlong(op.in(0), op.in(1), 0, 0);
  CountRowTraffic(op, op.in(1), rows, /*passes=*/2);
  return {CombineSorted(op, kCombination, rows, 2)};
}

Tensors UpdateRows(Op op, const Tensor& updates, const Combiner& combiner) {
  const Shape& shape = op.in(0).shape();
  Need(!shape.empty(), "its variable needs an axis");
  const Shape wanted = Joined(op.in(1).shape(), {shape.begin() + 1, shape.end()});
  if (!updates.shape().empty()) NeedShape(updates, wanted);
  NeedIndicesBelow(op.in(1), shape[0]);
  const Tensor rows = RowsFor(BroadcastTo(updates, wanted), op.in(1));
  op.flops = static_cast<double>(rows.element_count());
  CountRowTraffic(op, op.in(1), rows, /*passes=*/3);
  return {ScatterRows(op.in(0), op.in(1), rows, combiner)};
}

Tensors ScatterAdd(Op op) { return UpdateRows(op, op.in(2), {FindElementwise("add")}); }
Tensors ScatterSub(Op op) {
  return UpdateRows(op, Map("negate", op.in(2)), {FindElementwise("add")});
}
Tensors ScatterUpdate(Op op) { return UpdateRows(op, op.in(2), Replacing()); }

constexpr auto kEmbeddingKernels = std::to_array<TfKernel>({
    {"Gather", kPlain, GatherOp},
    {"GatherV2", kPlain, GatherOp},
    {"ResourceGather", kPlain, GatherOp},
    {"DynamicPartition", kPlain, DynamicPartition},
    {"DynamicStitch", kPlain, DynamicStitch},
    {"ParallelDynamicStitch", kPlain, DynamicStitch},
    {"Unique", kPlain, Unique},
    {"UnsortedSegmentSum", kPlain, UnsortedSegmentSum},
    {"SegmentSum", kPlain, Segment<Combination::kSum>},
    {"SegmentMean", kPlain, Segment<Combination::kMean>},
    {"SparseSegmentSum", kPlain, SparseSegment<Combination::kSum>},
    {"SparseSegmentMean", kPlain, SparseSegment<Combination::kMean>},
    {"SparseSegmentSqrtN", kPlain, SparseSegment<Combination::kSqrtN>},
    {"SparseSegmentSumWithNumSegments", kPlain, SparseSegment<Combination::kSum>},
    {"SparseSegmentMeanWithNumSegments", kPlain, SparseSegment<Combination::kMean>},
    {"SparseSegmentSqrtNWithNumSegments", kPlain, SparseSegment<Combination::kSqrtN>},
    {"ScatterAdd", kUpdate, ScatterAdd},
    {"ScatterSub", kUpdate, ScatterSub},
    {"ScatterUpdate", kUpdate, ScatterUpdate},
    {"ResourceScatterAdd", kUpdate, ScatterAdd},
    {"ResourceScatterSub", kUpdate, ScatterSub},
    {"ResourceScatterUpdate", kUpdate, ScatterUpdate},
});

}  // namespace

absl::Span<const TfKernel> TfEmbeddingKernels() { return kEmbeddingKernels; }

}  // namespace podsim
