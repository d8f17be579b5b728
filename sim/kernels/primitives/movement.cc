// Nearly every kernel here reads or writes a strided view of an array: a shape, a first offset, and
// a stride for each dimension. A stride of 0 repeats elements, and a negative one reverses them.

#include "podsim/sim/kernels/primitives/movement.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/model/arrays/indexing.h"

namespace podsim {
namespace {

Tensor Strided(const Tensor& tensor, const Shape& shape, const Shape& strides, int64_t base = 0) {
  Tensor blank = Blank(tensor.dtype(), shape);
  if (!tensor.has_values()) return blank;
  Bytes bytes = RoomFor(blank);
  const std::byte* from = tensor.bytes().data();
  const int size = SizeOf(tensor.dtype());
  ForEachOffset(shape, strides, base, [&](int64_t position, int64_t offset) {
    CopyElement(from, offset, bytes.data(), position, size);
  });
  return WithBytes(blank, std::move(bytes));
}

void WriteStrided(const Tensor& piece, Bytes& into, DType dtype, const Shape& strides,
                  int64_t base) {
  const Tensor same = Convert(piece, dtype);
  const std::byte* from = same.bytes().data();
  const int size = SizeOf(dtype);
  ForEachOffset(piece.shape(), strides, base, [&](int64_t position, int64_t offset) {
    CopyElement(from, position, into.data(), offset, size);
  });
}

// Empty if the starts have no values.
std::optional<int64_t> ClampedOffset(const Shape& whole, const Shape& box, const Tensors& starts) {
  Need(box.size() == whole.size(), "the slice has ", box.size(), " dimensions, and its operand ",
       whole.size());
  int64_t count = 0;
  for (const Tensor& start : starts) count = SaturatingAdd(count, start.element_count());
  Need(count == std::ssize(whole), "there are ", count, " starts for ", whole.size(),
       " dimensions");
  for (size_t i = 0; i < box.size(); ++i) {
    Need(box[i] >= 0 && box[i] <= whole[i], "the slice does not fit in dimension ", i);
  }
  if (!AllHaveValues(starts)) return std::nullopt;
  const Shape strides = StridesOf(whole);
  int64_t offset = 0;
  size_t i = 0;
  for (const Tensor& start : starts) {
    for (const int64_t position : PositionsOf(start)) {
      offset += std::clamp<int64_t>(position, 0, whole[i] - box[i]) * strides[i];
      ++i;
    }
  }
  return offset;
}

}  // namespace

std::vector<int64_t> PositionsOf(const Tensor& tensor) {
  std::vector<int64_t> positions = IntegersOf(tensor);
  if (tensor.dtype() == DType::kU64) {
    std::replace_if(
        positions.begin(), positions.end(), [](int64_t at) { return at < 0; }, kSaturated);
  }
  return positions;
}

Tensor Reinterpret(const Tensor& tensor, DType dtype, Shape shape) {
  Tensor blank = Blank(dtype, std::move(shape));
  Need(blank.byte_size() == tensor.byte_size(), "the operand has ", tensor.byte_size(),
       " bytes, and the result ", blank.byte_size());
  return tensor.has_values() ? WithBytes(blank, {tensor.bytes().begin(), tensor.bytes().end()})
                             : blank;
}

Tensor BitcastConvert(const Tensor& tensor, DType dtype, Shape shape) {
  const bool packs = IsFourBits(tensor.dtype());
  if (packs == IsFourBits(dtype)) return Reinterpret(tensor, dtype, std::move(shape));
  Tensor blank = Blank(dtype, std::move(shape));
  const auto [halves, wholes] = packs ? std::pair(tensor.byte_size(), blank.byte_size())
                                      : std::pair(blank.byte_size(), tensor.byte_size());
  Need(halves == 2 * wholes, "the operand and the result differ in their number of bits");
  if (!tensor.has_values()) return blank;
  const absl::Span<const std::byte> from = tensor.bytes();
  Bytes bytes = RoomFor(blank);
  for (int64_t i = 0; i < halves; ++i) {
    const int shift = i % 2 == 0 ? 0 : 4;
    if (packs) {
      bytes[i / 2] |= (from[i] & std::byte{0x0f}) << shift;
    } else {
      bytes[i] = from[i / 2] >> shift;
    }
  }
  return WithBytes(blank, std::move(bytes));
}

Tensor Reshape(const Tensor& tensor, Shape shape) {
  return shape == tensor.shape() ? tensor : Reinterpret(tensor, tensor.dtype(), std::move(shape));
}

Tensor Transpose(const Tensor& tensor, const Shape& order) {
  NeedDimensions(order, tensor.shape().size());
  Need(order.size() == tensor.shape().size(), "a transposition must name every dimension");
  if (std::is_sorted(order.begin(), order.end())) return tensor;
  return Strided(tensor, Pick(tensor.shape(), order), Pick(StridesOf(tensor.shape()), order));
}

Tensor Broadcast(const Tensor& tensor, const Shape& shape, const Shape& dimensions) {
  NeedDimensions(dimensions, shape.size());
  Need(dimensions.size() == tensor.shape().size(), "a broadcast must place every dimension");
  const Shape own_strides = StridesOf(tensor.shape());
  Shape strides(shape.size());
  for (size_t i = 0; i < dimensions.size(); ++i) {
    if (tensor.shape()[i] == 1) continue;
    Need(tensor.shape()[i] == shape[dimensions[i]], "dimension ", i, " changes its size");
    strides[dimensions[i]] = own_strides[i];
  }
  return Strided(tensor, shape, strides);
}

Tensor Reverse(const Tensor& tensor, const Shape& dimensions) {
  NeedDimensions(dimensions, tensor.shape().size());
  Shape strides = StridesOf(tensor.shape());
  int64_t base = 0;
  for (const int64_t dimension : dimensions) {
    base += (tensor.shape()[dimension] - 1) * strides[dimension];
    strides[dimension] *= -1;
  }
  return Strided(tensor, tensor.shape(), strides, base);
}

Tensor Concatenate(const Tensors& pieces, int64_t dimension) {
  Need(!pieces.empty(), "there is nothing to join");
  Shape shape = pieces[0].shape();
  NeedDimensions({dimension}, shape.size());
  int64_t length = 0;
  for (const Tensor& piece : pieces) {
    if (piece.shape().size() == shape.size()) shape[dimension] = piece.shape()[dimension];
    NeedShape(piece, shape);
    length = SaturatingAdd(length, shape[dimension]);
  }
  shape[dimension] = length;
  Tensor blank = Blank(pieces[0].dtype(), shape);
  if (!AllHaveValues(pieces)) return blank;
  Bytes bytes = RoomFor(blank);
  const Shape strides = StridesOf(shape);
  int64_t start = 0;
  for (const Tensor& piece : pieces) {
    WriteStrided(piece, bytes, blank.dtype(), strides, start * strides[dimension]);
    start += piece.shape()[dimension];
  }
  return WithBytes(blank, std::move(bytes));
}

Tensors SplitEvenly(const Tensor& tensor, int64_t dimension, int64_t count) {
  Shape shape = tensor.shape();
  NeedDimensions({dimension}, shape.size());
  Need(shape[dimension] % count == 0, "a size of ", shape[dimension], " does not divide by ",
       count);
  const Shape strides = StridesOf(shape);
  shape[dimension] /= count;
  Tensors pieces;
  for (int64_t i = 0; i < count; ++i)
    pieces.push_back(Strided(tensor, shape, strides, i * shape[dimension] * strides[dimension]));
  return pieces;
}

Tensor Select(const Tensor& choice, const Tensor& if_true, const Tensor& if_false) {
  NeedShape(if_false, if_true.shape());
  if (!choice.shape().empty()) NeedShape(choice, if_true.shape());
  if (!choice.has_values() || !if_true.has_values() || !if_false.has_values())
    return Blank(if_true.dtype(), if_true.shape());
  Need(if_true.dtype() == if_false.dtype(), "the choices differ in dtype");
  const std::vector<int64_t> choices = IntegersOf(choice);
  if (choices.size() == 1) return choices[0] != 0 ? if_true : if_false;
  Bytes bytes = RoomFor(if_true);
  const std::array sides = {if_false.bytes().data(), if_true.bytes().data()};
  const int size = SizeOf(if_true.dtype());
  for (int64_t i = 0; i < std::ssize(choices); ++i)
    CopyElement(sides[choices[i] != 0 ? 1 : 0], i, bytes.data(), i, size);
  return WithBytes(if_true, std::move(bytes));
}

Tensor Iota(DType dtype, const Shape& shape, int64_t dimension) {
  NeedDimensions({dimension}, shape.size());
  const absl::StatusOr<Tensor> row = Tensor::Iota(dtype, {shape[dimension]});
  if (!row.ok()) FailKernel(row.status());
  return Broadcast(*row, shape, {dimension});
}

Tensor SliceAlong(const Tensor& tensor, int64_t axis, int64_t start, int64_t limit,
                  int64_t stride) {
  std::vector<SliceRange> ranges;
  for (const int64_t size : tensor.shape()) ranges.push_back({0, size});
  ranges[axis] = {start, limit, stride};
  return Slice(tensor, ranges);
}

Tensor Slice(const Tensor& tensor, const std::vector<SliceRange>& ranges) {
  Shape shape = tensor.shape();
  Need(ranges.size() == shape.size(), "there are ", ranges.size(), " ranges for ", shape.size(),
       " dimensions");
  Shape strides = StridesOf(shape);
  int64_t base = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    const auto [start, limit, stride] = ranges[i];
    Need(start >= 0 && start <= limit && limit <= shape[i] && stride > 0,
         "the slice does not fit in dimension ", i);
    shape[i] = CeilDivide(limit - start, stride);
    base += start * strides[i];
    strides[i] *= shape[i] > 1 ? stride : 0;
  }
  return Strided(tensor, shape, strides, base);
}

// It fills the result, cuts off what negative edges remove, and writes the rest in with strides
// that step over the interior padding.
Tensor Pad(const Tensor& tensor, const Tensor& filler, const std::vector<Padding>& paddings) {
  NeedShape(filler, {});
  Shape shape = tensor.shape();
  Need(paddings.size() == shape.size(), "there are ", paddings.size(), " paddings for ",
       shape.size(), " dimensions");
  std::vector<SliceRange> kept;
  for (size_t i = 0; i < shape.size(); ++i) {
    const auto [low, high, interior] = paddings[i];
    Need(interior >= 0, "an interior padding is negative");
    const int64_t spread =
        SaturatingAdd(shape[i], SaturatingMultiply(std::max<int64_t>(shape[i] - 1, 0), interior));
    Need(spread <= limits::kElements, "the result is too large");
    const int64_t start = std::min(shape[i], CeilDivide(std::max<int64_t>(-low, 0), interior + 1));
    const int64_t limit = shape[i] - CeilDivide(std::max<int64_t>(-high, 0), interior + 1);
    kept.push_back({start, std::max(start, limit)});
    shape[i] = low + spread + high;
  }
  Tensor blank = Blank(tensor.dtype(), shape);
  if (!tensor.has_values() || !filler.has_values()) return blank;
  Tensor filled = Broadcast(Convert(filler, tensor.dtype()), shape, {});
  const Tensor inside = Slice(tensor, kept);
  if (inside.element_count() == 0) return filled;
  Bytes bytes(filled.bytes().begin(), filled.bytes().end());
  Shape strides = StridesOf(shape);
  int64_t base = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    base += (paddings[i].low + (kept[i].start * (paddings[i].interior + 1))) * strides[i];
    strides[i] *= inside.shape()[i] > 1 ? paddings[i].interior + 1 : 0;
  }
  WriteStrided(inside, bytes, tensor.dtype(), strides, base);
  return WithBytes(blank, std::move(bytes));
}

Tensor DynamicSlice(const Tensor& tensor, const Tensors& starts, const Shape& sizes) {
  const std::optional<int64_t> offset = ClampedOffset(tensor.shape(), sizes, starts);
  return offset ? Strided(tensor, sizes, StridesOf(tensor.shape()), *offset)
                : Blank(tensor.dtype(), sizes);
}

Tensor DynamicUpdateSlice(const Tensor& tensor, const Tensor& update, const Tensors& starts) {
  const std::optional<int64_t> offset = ClampedOffset(tensor.shape(), update.shape(), starts);
  if (!offset || !tensor.has_values() || !update.has_values())
    return Blank(tensor.dtype(), tensor.shape());
  Bytes bytes(tensor.bytes().begin(), tensor.bytes().end());
  WriteStrided(update, bytes, tensor.dtype(), StridesOf(tensor.shape()), *offset);
  return WithBytes(tensor, std::move(bytes));
}

}  // namespace podsim
