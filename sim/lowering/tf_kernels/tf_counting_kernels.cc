// Ops that scan, rank, count or search their input.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <set>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/lowering/tf_kernels/tf_rows.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

template <KernelName kName>
Tensors Cumulating(Op op) {
  const Tensor& x = op.in(0);
  NeedShape(op.in(1), {});
  const int64_t axis = TfOp::Axis(op.Integer(1), x.shape().size());
  if (!x.has_values() || x.element_count() == 0) return {x};
  const bool is_exclusive = op.attrs.Flag("exclusive").value_or(false);
  const Shape reversed = op.attrs.Flag("reverse").value_or(false) ? Shape{axis} : Shape();
  Tensors slices = SplitEvenly(Reverse(x, reversed), axis, x.shape()[axis]);
  Tensor total = BroadcastTo(ScalarLike(x, IdentityOf(kName.view())), slices[0].shape());
  for (Tensor& slice : slices) {
    const Tensor before = total;
    total = Map(kName.view(), before, slice);
    slice = is_exclusive ? before : total;
  }
  return {Reverse(Concatenate(slices, axis), reversed)};
}

// The result is always sorted, which `sorted: false` allows too.
Tensors TopKV2(Op op) {
  const Tensor& x = op.in(0);
  NeedShape(op.in(1), {});
  Need(!x.shape().empty(), "its input needs an axis");
  const int64_t last = std::ssize(x.shape()) - 1;
  const int64_t count = op.Integer(1);
  Need(count >= 0 && count <= x.shape()[last], "it cannot take ", count, " of ", x.shape()[last]);
  op.flops = static_cast<double>(x.element_count());
  // Adding zero makes -0 equal to +0.
  const Tensor places = TopK(Map("add", x, 0), count, /*largest=*/true)[1];
  const Tensor values = x.element_count() == 0 ? Reshape(x, places.shape())
                                               : GatherAlong(x, places, last, /*batch=*/last);
  return {values, Convert(places, op.attrs.Type("index_type").value_or(DType::kS32))};
}

// A target that is out of range, or in a row with a score that is not finite, is not in the top.
Tensors InTopKV2(Op op) {
  const Tensor& scores = op.in(0);
  Need(scores.shape().size() == 2, "its predictions must be a matrix");
  NeedShape(op.in(1), {scores.shape()[0]});
  NeedShape(op.in(2), {});
  op.flops = static_cast<double>(scores.element_count());
  const Tensor blank = Blank(DType::kPred, op.in(1).shape());
  if (!AllHaveValues(op.inputs)) return {blank};
  const std::vector<double> values = scores.ToDoubles();
  const int64_t classes = scores.shape()[1];
  const int64_t count = IntegersOf(op.in(2))[0];
  Shape verdicts;
  for (const int64_t target : IntegersOf(op.in(1))) {
    const auto row = absl::MakeConstSpan(values).subspan(verdicts.size() * classes, classes);
    const bool is_valid = target >= 0 && target < classes &&
                          std::ranges::all_of(row, [](double x) { return std::isfinite(x); });
    const auto is_better = [&](double score) { return score > row[target]; };
    verdicts.push_back(is_valid && std::ranges::count_if(row, is_better) < count ? 1 : 0);
  }
  return {WithIntegers(blank, verdicts)};
}

Tensors Bucketize(Op op) {
  const AttrValue* attr = op.attrs.Find("boundaries");
  const auto* boundaries = attr == nullptr ? nullptr : attr->get<std::vector<AttrValue>>();
  Need(boundaries != nullptr, "it needs a list as its boundaries");
  std::vector<double> edges;
  for (const AttrValue& boundary : *boundaries) {
    const auto* whole = boundary.get<int64_t>();
    const auto* real = boundary.get<double>();
    Need(whole != nullptr || real != nullptr, "its boundaries must be numbers");
    edges.push_back(real != nullptr ? static_cast<float>(*real) : static_cast<float>(*whole));
  }
  Need(std::ranges::is_sorted(edges), "its boundaries must be sorted");
  const Tensor blank = Blank(DType::kS32, op.in(0).shape());
  if (!op.in(0).has_values()) return {blank};
  const bool is_double = op.in(0).dtype() == DType::kF64;
  Shape buckets;
  for (const double value : Convert(op.in(0), is_double ? DType::kF64 : DType::kF32).ToDoubles())
    buckets.push_back(std::ranges::upper_bound(edges, value) - edges.begin());
  return {WithIntegers(blank, buckets)};
}

// Each row of the input has its own bins. Without weights, each element weighs 1.
Tensors DenseBincount(Op op) {
  const Tensor& input = op.in(0);
  const Shape& shape = input.shape();
  Need(shape.size() <= 2, "its input may have at most two axes");
  NeedShape(op.in(1), {});
  const int64_t bins = op.Integer(1);
  const bool has_weights = op.in(2).element_count() > 0;
  if (has_weights) NeedShape(op.in(2), shape);
  const bool has_rows = shape.size() == 2;
  const Tensor zeros =
      op.Filled(op.in(2).dtype(), has_rows ? Shape{shape[0], bins} : Shape{bins}, 0);
  if (!input.has_values()) return {WithoutValues(zeros)};
  Shape ids = IntegersOf(input);
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    Need(ids[i] >= 0, "its input has the negative number ", ids[i]);
    const int64_t first_bin = has_rows ? i / shape[1] * bins : 0;
    ids[i] = ids[i] < bins ? first_bin + ids[i] : -1;
  }
  const bool is_binary = op.attrs.Flag("binary_output").value_or(false);
  const Tensor weights = has_weights && !is_binary ? op.in(2) : op.Filled(zeros.dtype(), shape, 1);
  const Tensor counts = ScatterRows(Flattened(zeros), Positions(ids), Flattened(weights),
                                    is_binary ? "maximum" : "add");
  return {Reshape(counts, zeros.shape())};
}

// The index of each element that is not zero.
Tensors WhereOp(Op op) {
  const Shape& shape = op.in(0).shape();
  Need(!shape.empty(), "its input needs an axis");
  op.NeedValuesOf(0);
  Shape index(shape.size());
  Shape found;
  int64_t count = 0;
  for (const double value : op.in(0).ToDoubles()) {
    if (value != 0) {
      found.insert(found.end(), index.begin(), index.end());
      ++count;
    }
    NextIndex(shape, index);
  }
  return {IntegerTensor(DType::kS64, {count, std::ssize(shape)}, found)};
}

// The elements of one vector that another lacks, and their places.
Tensors ListDiff(Op op) {
  Need(op.in(0).shape().size() == 1 && op.in(1).shape().size() == 1, "its inputs must be vectors");
  if (IsFloat(op.in(0).dtype())) TfOp::Unsupported("podsim has a kernel for it only on integers");
  for (const size_t i : {0, 1}) op.NeedValuesOf(i);
  const Shape values = IntegersOf(op.in(0));
  const Shape others = IntegersOf(op.in(1));
  const std::set<int64_t> removed(others.begin(), others.end());
  Shape places;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (!removed.contains(values[i])) places.push_back(i);
  }
  return {GatherAlong(op.in(0), Positions(places)),
          Convert(Positions(places), op.attrs.Type("out_idx").value_or(DType::kS32))};
}

constexpr auto kCountingKernels = std::to_array<TfKernel>({
    {"Cumsum", kPlain, Cumulating<"add">},
    {"Cumprod", kPlain, Cumulating<"multiply">},
    {"TopKV2", kPlain, TopKV2},
    {"InTopKV2", kPlain, InTopKV2},
    {"Bucketize", kElementwise, Bucketize},
    {"DenseBincount", kPlain, DenseBincount},
    {"Where", kPlain, WhereOp},
    {"ListDiff", kPlain, ListDiff},
});

}  // namespace

absl::Span<const TfKernel> TfCountingKernels() { return kCountingKernels; }

}  // namespace podsim
