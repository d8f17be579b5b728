// The ops of embeddings: they deal ids out to the parts of a table, look rows up, put the rows
// back in order, and combine them. All are a gather or a scatter of rows.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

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

Tensors DynamicPartition(Op op) {
  const Tensor rows = RowsFor(op.in(0), op.in(1));
  const Shape parts = op.Integers(1);
  NeedIndicesBelow(op.in(1), static_cast<int64_t>(op.outputs));
  std::vector<Shape> members(op.outputs);
  for (int64_t row = 0; row < std::ssize(parts); ++row) members[parts[row]].push_back(row);
  Tensors results;
  for (const Shape& own : members) results.push_back(GatherAlong(rows, Positions(own)));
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
  return {GatherAlong(rows, Positions(sources))};
}

Tensors Unique(Op op) {
  const Tensor& x = op.in(0);
  Need(x.shape().size() == 1, "its input must be a vector");
  if (IsFloat(x.dtype())) TfOp::Unsupported("podsim has a kernel for it only on integers");
  op.NeedValuesOf(0);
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

// A segment without rows keeps the identity of the reduction, or the finite number nearest to it.
Tensor ReduceSegments(Op op, std::string_view name, const Tensor& rows, const Tensor& ids,
                      int64_t count) {
  if (ids.has_values()) {
    for (const int64_t id : IntegersOf(ids))
      Need(id < count, "the segment ", id, " is not in [0, ", count, ")");
  }
  op.flops = static_cast<double>(rows.element_count());
  Shape shape = rows.shape();
  shape[0] = count;
  const double lowest = LowestOf(rows.dtype());
  const Tensor start = ScalarLike(rows, std::clamp(IdentityOf(name), lowest, -lowest));
  return ScatterRows(op.Spread(start, shape), ids, rows, name);
}

Tensor SumSegments(Op op, const Tensor& rows, const Tensor& ids, int64_t count) {
  return ReduceSegments(op, "add", rows, ids, count);
}

template <KernelName kName>
Tensors UnsortedSegment(Op op) {
  return {ReduceSegments(op, kName.view(), RowsFor(op.in(0), op.in(1)), op.in(1), op.Integer(2))};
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
  const Tensor rows = GatherAlong(op.in(0), op.in(1));
  CountRowTraffic(op, op.in(1), rows, /*passes=*/2);
  return {CombineSorted(op, kCombination, rows, 2)};
}

constexpr auto kEmbeddingKernels = std::to_array<TfKernel>({
    {"Gather", kPlain, GatherOp},
    {"GatherV2", kPlain, GatherOp},
    {"ResourceGather", kPlain, GatherOp},
    {"DynamicPartition", kPlain, DynamicPartition},
    {"DynamicStitch", kPlain, DynamicStitch},
    {"ParallelDynamicStitch", kPlain, DynamicStitch},
    {"Unique", kPlain, Unique},
    {"UnsortedSegmentSum", kPlain, UnsortedSegment<"add">},
    {"UnsortedSegmentProd", kPlain, UnsortedSegment<"multiply">},
    {"UnsortedSegmentMax", kPlain, UnsortedSegment<"maximum">},
    {"UnsortedSegmentMin", kPlain, UnsortedSegment<"minimum">},
    {"SegmentSum", kPlain, Segment<Combination::kSum>},
    {"SegmentMean", kPlain, Segment<Combination::kMean>},
    {"SparseSegmentSum", kPlain, SparseSegment<Combination::kSum>},
    {"SparseSegmentMean", kPlain, SparseSegment<Combination::kMean>},
    {"SparseSegmentSqrtN", kPlain, SparseSegment<Combination::kSqrtN>},
    {"SparseSegmentSumWithNumSegments", kPlain, SparseSegment<Combination::kSum>},
    {"SparseSegmentMeanWithNumSegments", kPlain, SparseSegment<Combination::kMean>},
    {"SparseSegmentSqrtNWithNumSegments", kPlain, SparseSegment<Combination::kSqrtN>},
});

}  // namespace

absl::Span<const TfKernel> TfEmbeddingKernels() { return kEmbeddingKernels; }

}  // namespace podsim
