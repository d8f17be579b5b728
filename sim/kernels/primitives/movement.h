// Kernels that only move elements, and so depend on their size and not their dtype.

#pragma once

#include <cstdint>
#include <vector>

#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// The same bytes, as another dtype and shape.
Tensor Reinterpret(const Tensor& tensor, DType dtype, Shape shape);
// The same, but that two elements of 4 bits share a byte, the first in its low half.
Tensor BitcastConvert(const Tensor& tensor, DType dtype, Shape shape);
Tensor Reshape(const Tensor& tensor, Shape shape);
// Dimension i of the result is `order[i]` of the operand.
Tensor Transpose(const Tensor& tensor, const Shape& order);
// Dimension i of the operand is `dimensions[i]` of the result, or has size 1.
Tensor Broadcast(const Tensor& tensor, const Shape& shape, const Shape& dimensions);
Tensor Reverse(const Tensor& tensor, const Shape& dimensions);
Tensor Concatenate(const Tensors& pieces, int64_t dimension);
// The inverse, into equal pieces.
Tensors SplitEvenly(const Tensor& tensor, int64_t dimension, int64_t count);
// `choice` may be a scalar.
Tensor Select(const Tensor& choice, const Tensor& if_true, const Tensor& if_false);
Tensor Iota(DType dtype, const Shape& shape, int64_t dimension);

struct SliceRange {
  int64_t start = 0;
  int64_t limit = 0;
  int64_t stride = 1;
};
Tensor Slice(const Tensor& tensor, const std::vector<SliceRange>& ranges);
Tensor SliceAlong(const Tensor& tensor, int64_t axis, int64_t start, int64_t limit,
                  int64_t stride = 1);

// A negative edge removes elements.
struct Padding {
  int64_t low = 0;
  int64_t high = 0;
  int64_t interior = 0;
};
Tensor Pad(const Tensor& tensor, const Tensor& filler, const std::vector<Padding>& paddings);

// `starts` are scalars, or one vector. They are clamped, so that the box lies inside.
Tensor DynamicSlice(const Tensor& tensor, const Tensors& starts, const Shape& sizes);
Tensor DynamicUpdateSlice(const Tensor& tensor, const Tensor& update, const Tensors& starts);
// Integers as positions: a u64 past int64's range is large, and not negative.
std::vector<int64_t> PositionsOf(const Tensor& tensor);

}  // namespace podsim
