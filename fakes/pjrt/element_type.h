// The types of the elements of a framework's arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"

#include "podsim/sim/model/tensor.h"

namespace podsim::pjrt {

struct ElementType {
  // Each gives null for a type that it does not know. Letter case does not matter.
  static const ElementType* OfCode(int code);
  static const ElementType* Named(std::string_view name);

  // On a host, an element narrower than a byte has a byte to itself.
  int host_bytes() const { return (bits + 7) / 8; }
  bool is_token() const { return bits == 0; }

  // Its number in PJRT's interface.
  int code = 0;
  // XLA's.
  std::string_view name;
  int bits = 0;
  // The element that stands for a value that nobody computed: its highest byte, and all the others.
  uint8_t placeholder_top = 0xff;
  uint8_t placeholder_rest = 0xff;
};

// Of one device's part of an array.
struct ArrayType {
  int64_t host_bytes() const;
  // With the padding of a TPU's tiles, or without.
  int64_t DeviceBytes(bool has_tiles) const;
  // Such as "bf16[8,128]".
  std::string ToString() const;
  bool operator==(const ArrayType&) const = default;

  const ElementType* element = nullptr;
  Shape shape;
};

// With NaN where the type has one, the least signed integer, the greatest unsigned one, or true.
void FillWithPlaceholders(const ElementType& element, absl::Span<std::byte> bytes);

}  // namespace podsim::pjrt
