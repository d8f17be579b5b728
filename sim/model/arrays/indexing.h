// Row-major index arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "podsim/sim/model/tensor.h"

namespace podsim {

// Elements between neighbours along each dimension.
Shape StridesOf(const Shape& shape);

// Steps to the next index, the last dimension fastest. False after the last, with `index` at 0.
bool NextIndex(const Shape& shape, Shape& index);

// NumPy's values.reshape(shape).transpose(axes).flatten().
std::vector<int> Transposed(const std::vector<int>& values, const Shape& shape, const Shape& axes);

// 0, 1, 2...
std::vector<int> CountUp(int64_t count);

// A position in an array of some shape.
template <typename Byte>
struct Corner {
  Byte* array;
  const Shape& shape;
  const Shape& offset;
};

void CopyBox(const Corner<const std::byte>& from, const Corner<std::byte>& to, const Shape& box,
             int element_bytes);

}  // namespace podsim
