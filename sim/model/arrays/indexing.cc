#include "podsim/sim/model/arrays/indexing.h"

#include <cstring>
#include <numeric>

#include "podsim/sim/base/support/arithmetic.h"

namespace podsim {

Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) {
    strides[i - 2] = SaturatingMultiply(strides[i - 1], shape[i - 1]);
  }
  return strides;
}

bool NextIndex(const Shape& shape, Shape& index) {
  for (int64_t i = std::ssize(shape) - 1; i >= 0; --i) {
    ++index[i];
    if (index[i] < shape[i]) return true;
    index[i] = 0;
  }
  return false;
}

std::vector<int> Transposed(const std::vector<int>& values, const Shape& shape, const Shape& axes) {
  const Shape strides = StridesOf(shape);
  Shape sizes;
  Shape steps;
  for (const int64_t axis : axes) {
    if (shape[axis] == 1) continue;
    sizes.push_back(shape[axis]);
    steps.push_back(strides[axis]);
  }
  std::vector<int> result(values.size());
  Shape index(sizes.size());
  for (int& value : result) {
    value = values[std::inner_product(index.begin(), index.end(), steps.begin(), int64_t{0})];
    NextIndex(sizes, index);
  }
  return result;
}

std::vector<int> CountUp(int64_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

void CopyBox(const Corner<const std::byte>& from, const Corner<std::byte>& to, const Shape& box,
             int element_bytes) {
  if (Product(box) == 0) return;
  // Trailing dimensions that both arrays hold whole join into one run.
  Shape rows = box;
  int64_t run_bytes = element_bytes;
  for (int64_t i = std::ssize(box) - 1; i >= 0; --i) {
    run_bytes *= box[i];
    rows[i] = 1;
    if (box[i] != from.shape[i] || box[i] != to.shape[i]) break;
  }
  const Shape from_strides = StridesOf(from.shape);
  const Shape to_strides = StridesOf(to.shape);
  Shape index(box.size());
  do {
    int64_t source = 0;
    int64_t target = 0;
    for (size_t i = 0; i < box.size(); ++i) {
      source += (from.offset[i] + index[i]) * from_strides[i];
      target += (to.offset[i] + index[i]) * to_strides[i];
    }
    std::memcpy(to.array + (target * element_bytes), from.array + (source * element_bytes),
                run_bytes);
  } while (NextIndex(rows, index));
}

}  // namespace podsim
