#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/contraction.h"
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

Tensors Fill(Op op) {
  Need(op.in(1).element_count() == 1, "its value must be one number");
  return {op.Spread(Reshape(op.in(1), {}), op.Vector(0))};
}

// Without `init`, TensorFlow leaves the values uninitialised.
Tensors EmptyOp(Op op) {
  const bool is_zeroed = op.attrs.Flag("init").value_or(false);
  return {is_zeroed ? op.Filled(op.dtype, op.Vector(0), 0) : Blank(op.dtype, op.Vector(0))};
}

Tensors ReshapeOp(Op op) {
  Shape shape = op.Vector(1);
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    Shape given = op.in(0).shape();
    Shape wanted = shape;
    // As in TensorFlow, a 0 in the new shape stands against those of the old.
    if (std::ranges::count(wanted, 0) > 0) {
      std::erase(wanted, 0);
      std::erase(given, 0);
    }
    *open = Blank(DType::kU8, given).element_count() / Blank(DType::kU8, wanted).element_count();
  }
  if (Blank(DType::kU8, shape).element_count() != op.in(0).element_count())
    Need(false, "it cannot reshape ", op.in(0).TypeString(), " to ", Bracketed(op.Vector(1)));
  return {Reshape(op.in(0), shape)};
}

Tensor WithAxis(const Tensor& tensor, int64_t axis) {
  Shape shape = tensor.shape();
  shape.insert(shape.begin() + TfOp::Axis(axis, shape.size() + 1), 1);
  return Reshape(tensor, shape);
}

Tensors Squeeze(Op op) {
  const Shape& shape = op.in(0).shape();
  Shape dropped = op.attrs.Integers("squeeze_dims").value_or(Shape());
  for (int64_t& axis : dropped) {
    axis = TfOp::Axis(axis, shape.size());
    Need(shape[axis] == 1, "it can drop only an axis of size 1");
  }
  Shape kept = Pick(shape, Others(dropped, shape.size()));
  if (dropped.empty()) std::erase(kept, 1);
  return {Reshape(op.in(0), kept)};
}

Tensors Pack(Op op) {
  const int64_t axis =
      TfOp::Axis(op.attrs.Integer("axis").value_or(0), op.in(0).shape().size() + 1);
  Tensors pieces;
  for (const Tensor& input : op.inputs) pieces.push_back(WithAxis(input, axis));
  return {Concatenate(pieces, axis)};
}

Tensors Unpack(Op op) {
  const Shape& shape = op.in(0).shape();
  const int64_t axis = TfOp::Axis(op.attrs.Integer("axis").value_or(0), shape.size());
  Need(std::cmp_equal(shape[axis], op.outputs), "it gives ", op.outputs,
       " tensors, and the axis has size ", shape[axis]);
  return Unstack(op.in(0), axis);
}

Tensors SliceOp(Op op) {
  const Shape begin = op.Vector(1);
  const Shape size = op.Vector(2);
  Need(begin.size() == op.in(0).shape().size() && size.size() == begin.size(),
       "it needs a start and a size for each axis");
  std::vector<SliceRange> ranges;
  for (size_t i = 0; i < begin.size(); ++i)
    ranges.push_back({begin[i], size[i] == -1 ? op.in(0).shape()[i] : begin[i] + size[i]});
  return {Slice(op.in(0), ranges)};
}

// Python's x[begin:end:stride], as a range of the axis, which a negative stride has reversed.
SliceRange PythonRange(std::optional<int64_t> begin, std::optional<int64_t> end, int64_t stride,
                       int64_t size) {
  Need(stride != 0, "a stride is 0");
  const auto place = [&](std::optional<int64_t> given, int64_t otherwise) {
    if (!given) return otherwise;
    const int64_t at = *given < 0 ? *given + size : *given;
    return std::clamp<int64_t>(stride > 0 ? at : size - 1 - at, 0, size);
  };
  return {place(begin, 0), std::max(place(begin, 0), place(end, size)), std::abs(stride)};
}

// A Python subscript reverses the axes with negative strides, takes one slice, and reshapes that to
// add and drop axes.
struct PythonSubscript {
  Shape reversed;
  std::vector<SliceRange> ranges;
  Shape result;
};

// Entry i of begin, end and strides is one item of the subscript, and bit i of each mask says which
// kind: an ellipsis, a new axis, a single index, or a range with open ends.
PythonSubscript SubscriptOf(Op op, const Shape& shape) {
  const Shape begin = op.Vector(1);
  const Shape end = op.Vector(2);
  const Shape strides = op.Vector(3);
  constexpr size_t kMostEntries = 61;
  Need(begin.size() == end.size() && end.size() == strides.size() && begin.size() <= kMostEntries,
       "its begin, end and strides differ in length");
  const auto has = [&](const char* mask, size_t i) {
    return ((op.attrs.Integer(mask).value_or(0) >> i) & 1) != 0;
  };
  Need(std::popcount(static_cast<uint64_t>(op.attrs.Integer("ellipsis_mask").value_or(0))) <= 1,
       "it has more than one ellipsis");
  size_t named = 0;
  for (size_t i = 0; i < begin.size(); ++i)
    named += has("ellipsis_mask", i) || has("new_axis_mask", i) ? 0 : 1;
  Need(named <= shape.size(), "it slices more axes than there are");
  std::vector<SliceRange> ranges;
  Shape reversed;
  Shape result;
  const auto take_whole = [&](size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const int64_t size = shape[ranges.size()];
      ranges.push_back({0, size});
      result.push_back(size);
    }
  };
  for (size_t i = 0; i < begin.size(); ++i) {
    if (has("ellipsis_mask", i)) {
      take_whole(shape.size() - named);
    } else if (has("new_axis_mask", i)) {
      result.push_back(1);
    } else if (const int64_t size = shape[ranges.size()]; has("shrink_axis_mask", i)) {
      Need(strides[i] > 0, "an axis that it drops needs a positive stride");
      const int64_t at = begin[i] < 0 ? begin[i] + size : begin[i];
      ranges.push_back({at, at + 1});
    } else {
      if (strides[i] < 0) reversed.push_back(std::ssize(ranges));
      const SliceRange range =
          PythonRange(has("begin_mask", i) ? std::nullopt : std::optional(begin[i]),
                      has("end_mask", i) ? std::nullopt : std::optional(end[i]), strides[i], size);
      ranges.push_back(range);
      result.push_back(CeilDivide(range.limit - range.start, range.stride));
    }
  }
  take_whole(shape.size() - ranges.size());
  return {reversed, ranges, result};
}

Tensors StridedSlice(Op op) {
  const auto [reversed, ranges, result] = SubscriptOf(op, op.in(0).shape());
  const Tensor ordered = reversed.empty() ? op.in(0) : Reverse(op.in(0), reversed);
  return {Reshape(Slice(ordered, ranges), result)};
}

// Puts the slice back where it was taken from, among zeros.
Tensors StridedSliceGrad(Op op) {
  const Tensor whole = Blank(op.in(4).dtype(), op.Vector(0));
  const auto [reversed, ranges, result] = SubscriptOf(op, whole.shape());
  const Shape taken = Slice(whole, ranges).shape();
  NeedShape(op.in(4), result);
  if (!op.Fills(whole.shape())) return {whole};
  std::vector<Padding> paddings;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const int64_t span = taken[i] == 0 ? 0 : ((taken[i] - 1) * ranges[i].stride) + 1;
    paddings.push_back(
        {ranges[i].start, whole.shape()[i] - ranges[i].start - span, ranges[i].stride - 1});
  }
  return {Reverse(Pad(Reshape(op.in(4), taken), ScalarLike(op.in(4), 0), paddings), reversed)};
}

Tensors PadOp(Op op) {
  const std::vector<Padding> paddings = op.Paddings(1, op.in(0).shape().size());
  return {Pad(op.in(0), op.inputs.size() > 2 ? op.in(2) : ScalarLike(op.in(0), 0), paddings)};
}

// A new axis before each old one is broadcast to the count, and then merged with it.
Tensors TileOp(Op op) {
  const Shape times = op.Vector(1);
  Need(times.size() == op.in(0).shape().size(), "it needs a count for each axis");
  Shape narrow;
  Shape wide;
  Shape shape;
  for (size_t i = 0; i < times.size(); ++i) {
    narrow.insert(narrow.end(), {1, op.in(0).shape()[i]});
    wide.insert(wide.end(), {times[i], narrow.back()});
    shape.push_back(SaturatingMultiply(times[i], narrow.back()));
  }
  return {Reshape(op.Spread(Reshape(op.in(0), narrow), wide), shape)};
}

// Exact, since the distance between two 64-bit integers fits in an unsigned one.
double CountIntegerSteps(int64_t start, int64_t limit, int64_t delta) {
  const auto low = static_cast<uint64_t>(std::min(start, limit));
  const auto high = static_cast<uint64_t>(std::max(start, limit));
  const uint64_t stride = delta < 0 ? 0 - static_cast<uint64_t>(delta) : delta;
  const uint64_t count = low == high ? 0 : ((high - low - 1) / stride) + 1;
  return static_cast<double>(count);
}

// The count is worked out in the op's own dtype, whose rounding may add or drop an element.
Tensors RangeOp(Op op) {
  if (!AllHaveValues(op.inputs))
    TfOp::Unsupported("its result's shape depends on the values of its inputs");
  for (const Tensor& input : op.inputs) NeedShape(input, {});
  const Tensor& start = op.in(0);
  const Tensor& limit = op.in(1);
  const Tensor& delta = op.in(2);
  const double step = delta.ToDoubles()[0];
  const Tensor leads = Compare(start, limit, step > 0 ? Comparison::kLe : Comparison::kGe);
  Need(step != 0 && IntegersOf(leads)[0] != 0,
       "its delta does not lead from its start to its limit");
  const double count =
      IsFloat(start.dtype())
          ? Map("divide", Map("subtract", limit, start), delta).ToDoubles()[0]
          : CountIntegerSteps(IntegersOf(start)[0], IntegersOf(limit)[0], IntegersOf(delta)[0]);
  Need(count <= static_cast<double>(limits::kElements), "it has more elements than 2^56");
  const Shape shape = {static_cast<int64_t>(std::ceil(count))};
  if (!op.Fills(shape)) return {Blank(start.dtype(), shape)};
  return {Map("add", Map("multiply", Iota(start.dtype(), shape, 0), delta), start)};
}

// One size may be -1, which takes the rest.
Tensors SplitV(Op op) {
  const Shape& shape = op.in(0).shape();
  const int64_t axis = TfOp::Axis(op.Integer(2), shape.size());
  NeedShape(op.in(1), {static_cast<int64_t>(op.outputs)});
  Shape sizes = op.Vector(1);
  int64_t rest = shape[axis];
  for (const int64_t size : sizes) {
    Need(size >= -1 && size <= rest, "its sizes do not add up to ", shape[axis]);
    rest -= std::max<int64_t>(size, 0);
  }
  const auto open = std::ranges::count(sizes, -1);
  const bool may_be_open = sizes.size() > 1;
  Need((open == 1 && may_be_open) || (open == 0 && rest == 0), "its sizes do not add up to ",
       shape[axis]);
  std::ranges::replace(sizes, -1, rest);
  Tensors pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    pieces.push_back(SliceAlong(op.in(0), axis, start, start + size));
    start += size;
  }
  return pieces;
}

Tensors TransposeOp(Op op) { return {Transpose(op.in(0), op.Vector(1))}; }

Tensors OneHot(Op op) {
  for (const size_t i : {1, 2, 3}) NeedShape(op.in(i), {});
  const int64_t axis =
      TfOp::Axis(op.attrs.Integer("axis").value_or(-1), op.in(0).shape().size() + 1);
  const Tensor indices = Convert(WithAxis(op.in(0), axis), DType::kS64);
  Shape classes(indices.shape().size(), 1);
  classes[axis] = op.Integer(1);
  return {
      Where(indices, Comparison::kEq,
            indices.has_values() ? Iota(DType::kS64, classes, axis) : Blank(DType::kS64, classes),
            op.in(2), op.in(3))};
}

// For each of two shapes, the axes along which broadcasting repeats it.
Tensors BroadcastGradientArgs(Op op) {
  const Shape whole = BroadcastShapes(op.Vector(0), op.Vector(1));
  Tensors results;
  for (const size_t side : {0, 1}) {
    const Shape own = Joined(Shape(whole.size() - op.Vector(side).size(), 1), op.Vector(side));
    Shape axes;
    for (int64_t i = 0; i < std::ssize(own) && op.Vector(0) != op.Vector(1); ++i) {
      if (own[i] == 1) axes.push_back(i);
    }
    results.push_back(IntegerTensor(op.dtype, {std::ssize(axes)}, axes));
  }
  return results;
}

Tensors Shapes(Op op) {
  Tensors shapes;
  for (const Tensor& input : op.inputs)
    shapes.push_back(IntegerTensor(op.dtype, {std::ssize(input.shape())}, input.shape()));
  return shapes;
}

Tensors BroadcastArgs(Op op) {
  const Shape shape = BroadcastShapes(op.Vector(0), op.Vector(1));
  return {IntegerTensor(op.dtype, {std::ssize(shape)}, shape)};
}

// Where each of some shapes starts, once they are joined along an axis.
Tensors ConcatOffset(Op op) {
  Shape shape = op.Vector(1);
  const int64_t axis = TfOp::Axis(op.Integer(0), shape.size());
  Shape offset(shape.size());
  Tensors offsets;
  for (size_t i = 1; i < op.inputs.size(); ++i) {
    const Shape own = op.Vector(i);
    if (own.size() == shape.size()) shape[axis] = own[axis];
    Need(own == shape && own[axis] >= 0, "its shapes may differ only along axis ", axis);
    offsets.push_back(IntegerTensor(op.dtype, {std::ssize(offset)}, offset));
    offset[axis] = SaturatingAdd(offset[axis], own[axis]);
  }
  return offsets;
}

Tensors InvertPermutation(Op op) {
  Need(op.in(0).shape().size() == 1, "its input must be a vector");
  if (!op.in(0).has_values()) return op.inputs;
  const Shape order = op.Vector(0);
  NeedDimensions(order, order.size());
  return {WithIntegers(op.in(0), InverseOrder(order))};
}

// A narrower dtype adds a last axis, and a wider one takes it away.
Tensors Bitcast(Op op) {
  const int from = SizeOf(op.in(0).dtype());
  const int to = SizeOf(op.dtype);
  Shape shape = op.in(0).shape();
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    Need(!shape.empty() && shape.back() == to / from, "its last axis must have the size ",
         to / from);
    shape.pop_back();
  }
  return {IsStandard(op.dtype) ? Reinterpret(op.in(0), op.dtype, shape) : Blank(op.dtype, shape)};
}

constexpr auto kArrayKernels = std::to_array<TfKernel>({
    {"Shape", kFree, Shapes},
    {"ShapeN", kFree, Shapes},
    {"VariableShape", kFree, Shapes},
    {"Size", kFree,
     [](Op op) -> Tensors { return {IntegerTensor(op.dtype, {}, {op.in(0).element_count()})}; }},
    {"Rank", kFree,
     [](Op op) -> Tensors {
       return {IntegerTensor(op.dtype, {}, {std::ssize(op.in(0).shape())})};
     }},
    {"Reshape", kFree, ReshapeOp},
    {"Squeeze", kFree, Squeeze},
    {"ExpandDims", kFree, [](Op op) -> Tensors { return {WithAxis(op.in(0), op.Integer(1))}; }},
    {"BroadcastGradientArgs", kFree, BroadcastGradientArgs},
    {"BroadcastArgs", kFree, BroadcastArgs},
    {"ConcatOffset", kFree, ConcatOffset},
    {"Bitcast", kFree, Bitcast},
    {"InvertPermutation", kPlain, InvertPermutation},
    {"Fill", kPlain, Fill},
    {"Empty", kPlain, EmptyOp},
    {"BroadcastTo", kPlain, [](Op op) -> Tensors { return {op.Spread(op.in(0), op.Vector(1))}; }},
    {"ZerosLike", kElementwise,
     [](Op op) -> Tensors { return {op.Spread(ScalarLike(op.in(0), 0), op.in(0).shape())}; }},
    {"OnesLike", kElementwise,
     [](Op op) -> Tensors { return {op.Spread(ScalarLike(op.in(0), 1), op.in(0).shape())}; }},
    {"Transpose", kPlain, TransposeOp},
    {"ConcatV2", kPlain,
     [](Op op) -> Tensors {
       return {Concatenate({op.inputs.begin(), op.inputs.end() - 1},
                           TfOp::Axis(op.Integer(op.inputs.size() - 1), op.in(0).shape().size()))};
     }},
    {"Split", kPlain,
     [](Op op) {
       return SplitEvenly(op.in(1), TfOp::Axis(op.Integer(0), op.in(1).shape().size()),
                          static_cast<int64_t>(op.outputs));
     }},
    {"SplitV", kPlain, SplitV},
    {"Concat", kPlain,
     [](Op op) -> Tensors {
       return {Concatenate({op.inputs.begin() + 1, op.inputs.end()},
                           TfOp::Axis(op.Integer(0), op.in(1).shape().size()))};
     }},
    {"Pack", kPlain, Pack},
    {"Unpack", kPlain, Unpack},
    {"Slice", kPlain, SliceOp},
    {"StridedSlice", kPlain, StridedSlice},
    {"StridedSliceGrad", kPlain, StridedSliceGrad},
    {"Pad", kPlain, PadOp},
    {"PadV2", kPlain, PadOp},
    {"Tile", kPlain, TileOp},
    {"Range", kPlain, RangeOp},
    {"OneHot", kPlain, OneHot},
});

}  // namespace

absl::Span<const TfKernel> TfArrayKernels() { return kArrayKernels; }

}  // namespace podsim
