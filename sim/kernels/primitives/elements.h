// What all kernels share. A kernel checks its operands with Need, so code that may give it
// bad ones goes through CallKernel. If an operand is shape-only then so is the result, so kernels
// infer shapes too.

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/kernel_call.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

[[noreturn]] void FailInvalidTensor(std::initializer_list<TextPiece> problem);

// Fails the kernel, as kInvalidTensor, unless the condition holds.
template <typename... Pieces>
void Need(bool condition, const Pieces&... problem) {
  if (!condition) FailInvalidTensor({problem...});
}
void NeedShape(const Tensor& tensor, const Shape& shape);
// Each is below `rank`, and none comes twice.
void NeedDimensions(const Shape& dimensions, size_t rank);

using Tensors = std::vector<Tensor>;
bool AllHaveValues(const Tensors& tensors);

bool IsFloat(DType dtype);
bool IsSigned(DType dtype);

Tensor Blank(DType dtype, Shape shape);
// The same type, shape-only. It cannot fail.
Tensor WithoutValues(const Tensor& tensor);
// Zeros for the values of such a tensor, within the limit on real memory.
Bytes RoomFor(const Tensor& blank);
Tensor WithBytes(const Tensor& blank, Bytes bytes);

// Arithmetic is done on doubles and 64-bit integers, and rounded or wrapped once at the end. An
// unsigned element is extended with zeros.
std::vector<int64_t> IntegersOf(const Tensor& tensor);
Tensor WithIntegers(const Tensor& blank, const std::vector<int64_t>& values);
Tensor WithReals(const Tensor& blank, const std::vector<double>& values);

// The sizes of those dimensions.
Shape Pick(const Shape& sizes, const Shape& dimensions);
// The dimensions below `rank` that are not `taken`, in order.
Shape Others(const Shape& taken, size_t rank);
Shape Joined(Shape first, const Shape& second);

// Calls `visit(position, offset)` for each index of `shape` in row-major order, where the offset
// is `base` plus the index times `strides`.
template <typename Visitor>
void ForEachOffset(Shape shape, const Shape& strides, int64_t base, const Visitor& visit) {
  if (Product(shape) == 0) return;
  // The last dimension is walked by the inner loop, and the others by `index`.
  int64_t length = 1;
  int64_t step = 0;
  if (!shape.empty()) {
    length = shape.back();
    step = strides.back();
    shape.back() = 1;
  }
  Shape index(shape.size());
  int64_t position = 0;
  do {
    const int64_t row = std::inner_product(index.begin(), index.end(), strides.begin(), base);
    for (int64_t i = 0; i < length; ++i) visit(position + i, row + (i * step));
    position += length;
  } while (NextIndex(shape, index));
}

inline void CopyElement(const std::byte* from, int64_t source, std::byte* to, int64_t target,
                        int64_t size) {
  // The commonest size gets a copy that needs no call.
  if (size == 4) {
    std::memcpy(to + (target * 4), from + (source * 4), 4);
  } else {
    std::memcpy(to + (target * size), from + (source * size), size);
  }
}

}  // namespace podsim
