// The C++ type behind each dtype that has values.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/strings/numbers.h"

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/float8.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {

template <typename T>
inline constexpr bool kIsNarrowFloat =
    std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16> || kIsFloat8<T>;

// Calls `visit` with a value of the dtype's C++ type, or for a complex one with that of its parts.
template <typename Visitor>
decltype(auto) VisitElementType(DType dtype, const Visitor& visit) {
  switch (RealTypeOf(dtype)) {
    case DType::kPred:
      return visit(bool{});
    case DType::kS4:
    case DType::kS8:
      return visit(int8_t{});
    case DType::kS16:
      return visit(int16_t{});
    case DType::kS32:
      return visit(int32_t{});
    case DType::kS64:
      return visit(int64_t{});
    case DType::kU4:
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kU64:
      return visit(uint64_t{});
    case DType::kF8e5m2:
      return visit(Float8<DType::kF8e5m2>{});
    case DType::kF8e4m3fn:
      return visit(Float8<DType::kF8e4m3fn>{});
    case DType::kF8e4m3fnuz:
      return visit(Float8<DType::kF8e4m3fnuz>{});
    case DType::kF8e4m3b11fnuz:
      return visit(Float8<DType::kF8e4m3b11fnuz>{});
    case DType::kF8e5m2fnuz:
      return visit(Float8<DType::kF8e5m2fnuz>{});
    case DType::kF16:
      return visit(Eigen::half(0.0F));
    case DType::kBf16:
      return visit(Eigen::bfloat16(0.0F));
    case DType::kF32:
      return visit(float{});
    default:
      PODSIM_CHECK(RealTypeOf(dtype) == DType::kF64);
      return visit(double{});
  }
}

// How many values of that type an element takes.
inline int PartsOf(DType dtype) { return IsComplex(dtype) ? 2 : 1; }

// The least and the greatest value of an integer dtype, whose C++ type is T.
template <typename T>
std::pair<T, T> RangeOfIntegers(DType dtype) {
  if (dtype == DType::kS4) return {static_cast<T>(-8), static_cast<T>(7)};
  if (dtype == DType::kU4) return {static_cast<T>(0), static_cast<T>(15)};
  return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

// Whether the dtype holds the whole part of the value.
template <typename T>
bool FitsInteger(DType dtype, double value) {
  const auto [least, most] = RangeOfIntegers<T>(dtype);
  const double whole = std::trunc(value);
  return whole >= static_cast<double>(least) && whole < static_cast<double>(most) + 1;
}

// Zero for a number that is subnormal in a dtype of which some systems flush those.
inline double Flushed(DType dtype, double value) {
  const bool is_double = RealTypeOf(dtype) == DType::kF64;
  const double least_normal =
      is_double ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  return std::fabs(value) < least_normal ? std::copysign(0.0, value) : value;
}

template <typename T>
T LoadElement(const std::byte* bytes, int64_t index) {
  // A flipped bit may leave any byte in a pred.
  if constexpr (std::is_same_v<T, bool>) return bytes[index] != std::byte{0};
  T value;
  std::memcpy(static_cast<void*>(&value), bytes + (index * sizeof(T)), sizeof(T));
  return value;
}

template <typename T>
void StoreElement(std::byte* bytes, int64_t index, T value) {
  std::memcpy(bytes + (index * sizeof(T)), &value, sizeof(T));
}

// Rounds once, to nearest even.
template <typename Float>
Float RoundTo(double value) {
  if constexpr (kIsFloat8<Float>) {
    return {EncodeFloat8(Float::kFormat, value)};
  } else if constexpr (kIsNarrowFloat<Float>) {
    // Eigen converts from float alone. Rounding to odd on the way there keeps a tie from forming.
    auto single = static_cast<float>(value);
    if (std::isfinite(value) && single != value &&
        (Eigen::numext::bit_cast<uint32_t>(single) & 1) == 0) {
      single = std::nextafter(single, value > single ? INFINITY : -INFINITY);
    }
    return Float(single);
  } else {
    return static_cast<Float>(value);
  }
}

// Empty for text that is no value of the type.
template <typename T>
std::optional<T> ParseElement(std::string_view text) {
  if constexpr (std::is_same_v<T, bool>) {
    if (text == "true" || text == "1") return true;
    return text == "false" || text == "0" ? std::optional(false) : std::nullopt;
  } else if constexpr (std::is_integral_v<T>) {
    std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> number = 0;
    return absl::SimpleAtoi(ToAbsl(text), &number) && std::in_range<T>(number)
               ? std::optional(static_cast<T>(number))
               : std::nullopt;
  } else {
    double number = 0;
    return absl::SimpleAtod(ToAbsl(text), &number) ? std::optional(RoundTo<T>(number))
                                                   : std::nullopt;
  }
}

template <typename T>
double ToDouble(T value) {
  if constexpr (kIsFloat8<T>) {
    return DecodeFloat8(T::kFormat, value.bits);
  } else if constexpr (kIsNarrowFloat<T>) {
    return static_cast<float>(value);
  } else {
    return static_cast<double>(value);
  }
}

}  // namespace podsim
