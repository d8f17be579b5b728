// Bytes that pass between C++ and NumPy without a copy.
#pragma once

#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/types/span.h"

#include "podsim/python/native/bindings.h"

namespace podsim::python {

// One-dimensional, dense and read-only.
using ByteArray = nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

inline absl::Span<const std::byte> BytesIn(const ByteArray& array) {
  return {reinterpret_cast<const std::byte*>(array.data()), array.size()};
}

// The array keeps a copy of `owner`, which must keep the bytes alive.
template <typename Owner>
ByteArray LendBytes(absl::Span<const std::byte> bytes, Owner owner) {
  const nb::capsule kept(new Owner(std::move(owner)),
                         [](void* copy) noexcept { delete static_cast<Owner*>(copy); });
  return ByteArray(bytes.data(), {bytes.size()}, kept);
}

}  // namespace podsim::python
