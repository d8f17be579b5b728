#include "podsim/sim/model/arrays/float8.h"

#include <algorithm>
#include <cmath>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

constexpr int kFloat8Sign = 0x80;

// Below the sign, the bits count the format's sizes in order from zero.
struct Float8Format {
  int mantissa_bits = 0;
  int bias = 0;
  int largest_finite = 0;
  // In the formats without a negative zero, its bits are the only NaN.
  int nan = 0;
  bool has_infinity = false;

  int least_exponent() const { return 1 - bias; }
};

Float8Format Float8FormatOf(DType dtype) {
  if (dtype == DType::kF8e5m2) return {2, 15, 0x7b, 0x7e, /*has_infinity=*/true};
  if (dtype == DType::kF8e4m3fn) return {3, 7, 0x7e, 0x7f};
  if (dtype == DType::kF8e4m3fnuz) return {3, 8, 0x7f, kFloat8Sign};
  if (dtype == DType::kF8e4m3b11fnuz) return {3, 11, 0x7f, kFloat8Sign};
  PODSIM_CHECK(dtype == DType::kF8e5m2fnuz);
  return {2, 16, 0x7f, kFloat8Sign};
}

}  // namespace

bool IsFloat8(DType dtype) { return NameOf(dtype).starts_with("f8"); }

double DecodeFloat8(DType dtype, uint8_t bits) {
  const Float8Format format = Float8FormatOf(dtype);
  const int size = bits & ~kFloat8Sign;
  const double sign = size == bits ? 1 : -1;
  if (format.has_infinity && size == format.largest_finite + 1) return sign * HUGE_VAL;
  if (size > format.largest_finite || bits == format.nan) return std::copysign(NAN, sign);

  const int leading_one = 1 << format.mantissa_bits;
  const int exponent = size / leading_one;
  const int significand = exponent == 0 ? size : leading_one + (size % leading_one);
  return sign * std::ldexp(significand, std::max(exponent, 1) - format.bias - format.mantissa_bits);
}

uint8_t EncodeFloat8(DType dtype, double value) {
  const Float8Format format = Float8FormatOf(dtype);
  const int sign = std::signbit(value) ? kFloat8Sign : 0;
  const int nan = sign | format.nan;
  const int overflow = format.has_infinity ? sign | (format.largest_finite + 1) : nan;
  if (!std::isfinite(value)) return std::isnan(value) ? nan : overflow;

  // A significand that rounds up to the next power of two carries into the exponent by itself.
  const int exponent =
      value == 0 ? format.least_exponent() : std::max(std::ilogb(value), format.least_exponent());
  const double units = std::ldexp(std::fabs(value), format.mantissa_bits - exponent);
  const int size = ((exponent - format.least_exponent()) << format.mantissa_bits) +
                   static_cast<int>(std::nearbyint(units));
  if (size > format.largest_finite) return overflow;
  const bool has_negative_zero = format.nan != kFloat8Sign;
  return size == 0 && !has_negative_zero ? 0 : sign | size;
}

}  // namespace podsim
