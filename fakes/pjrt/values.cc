#include "podsim/fakes/pjrt/values.h"

#include <algorithm>
#include <new>

#include "podsim/sim/base/support/check.h"

namespace podsim::pjrt {
namespace {

constexpr std::align_val_t kXlaAlignment{64};

// Copies the part of the array that starts at `from` and spans the dimensions from `dimension` on.
// Returns the end of what it wrote.
std::byte* GatherStrided(const HostArray& array, size_t dimension, const std::byte* from,
                         std::byte* to) {
  const Shape& shape = array.type.shape;
  const int64_t width = array.type.element->host_bytes();
  if (dimension == shape.size()) return std::copy_n(from, width, to);
  const bool is_dense_row = dimension + 1 == shape.size() && array.strides[dimension] == width;
  if (is_dense_row) return std::copy_n(from, shape[dimension] * width, to);
  for (int64_t i = 0; i < shape[dimension]; ++i)
    to = GatherStrided(array, dimension + 1, from + (i * array.strides[dimension]), to);
  return to;
}

}  // namespace

HostValues::HostValues(size_t size)
    : Values(1),
      bytes_(static_cast<std::byte*>(::operator new(size, kXlaAlignment))),
      size_(size) {}

void HostValues::Free::operator()(std::byte* bytes) const {
  ::operator delete(bytes, kXlaAlignment);
}

bool HostArray::is_row_major() const {
  int64_t dense = type.element->host_bytes();
  for (size_t dimension = strides.size(); dimension-- > 0;) {
    if (type.shape[dimension] != 1 && strides[dimension] != dense) return false;
    dense *= type.shape[dimension];
  }
  return true;
}

void HostArray::CopyTo(absl::Span<std::byte> row_major) const {
  PODSIM_CHECK(std::ssize(row_major) == type.host_bytes());
  if (row_major.empty()) return;
  if (is_row_major()) {
    std::copy_n(data, row_major.size(), row_major.data());
  } else {
    GatherStrided(*this, 0, data, row_major.data());
  }
}

}  // namespace podsim::pjrt
