#include "podsim/fakes/pjrt/element_type.h"

#include <algorithm>
#include <array>
#include <bit>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/tiling.h"

namespace podsim::pjrt {
namespace {

// A float with every bit set is a NaN, but for the types that have their own entry.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {1, "pred", 8, 1},
    {2, "s8", 8, 0x80},
    {3, "s16", 16, 0x80, 0},
    {4, "s32", 32, 0x80, 0},
    {5, "s64", 64, 0x80, 0},
    {6, "u8", 8},
    {7, "u16", 16},
    {8, "u32", 32},
    {9, "u64", 64},
    {10, "f16", 16},
    {11, "f32", 32},
    {12, "f64", 64},
    {13, "bf16", 16},
    {14, "c64", 64},
    {15, "c128", 128},
    {16, "f8e5m2", 8},
    {17, "f8e4m3fn", 8},
    {18, "f8e4m3b11fnuz", 8, 0x80},
    {19, "f8e5m2fnuz", 8, 0x80},
    {20, "f8e4m3fnuz", 8, 0x80},
    {21, "s4", 4, 0x08},
    {22, "u4", 4, 0x0f},
    {23, "token", 0},
    {24, "s2", 2, 0x02},
    {25, "u2", 2, 0x03},
    {26, "f8e4m3", 8},
    {27, "f8e3m4", 8},
    {28, "f8e8m0fnu", 8},
    {29, "f4e2m1fn", 4, 0x0f},
});

}  // namespace

const ElementType* ElementType::OfCode(int code) {
  return code >= 1 && code <= std::ssize(kElementTypes) ? &kElementTypes.at(code - 1) : nullptr;
}

const ElementType* ElementType::Named(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (EqualsIgnoringCase(type.name, name)) return &type;
  }
  return nullptr;
}

int64_t ArrayType::host_bytes() const {
  return SaturatingMultiply(Product(shape), element->host_bytes());
}

int64_t ArrayType::DeviceBytes(bool has_tiles) const {
  if (host_bytes() == 0) return 0;
  if (has_tiles) return LeastTiledBytesOfBits(shape, element->bits);
  return CeilDivide(SaturatingMultiply(Product(shape), element->bits), 8);
}

std::string ArrayType::ToString() const { return Cat(element->name, "[", Join(shape, ","), "]"); }

void FillWithPlaceholders(const ElementType& element, absl::Span<std::byte> bytes) {
  static_assert(std::endian::native == std::endian::little);
  std::ranges::fill(bytes, std::byte{element.placeholder_rest});
  const size_t width = element.host_bytes();
  for (size_t top = width - 1; top < bytes.size(); top += width)
    bytes[top] = std::byte{element.placeholder_top};
}

}  // namespace podsim::pjrt
