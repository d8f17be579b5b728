// Integer arithmetic on users' numbers, which must not overflow.
#pragma once

#include <cstdint>
#include <limits>

namespace podsim {

inline constexpr int64_t kSaturated = std::numeric_limits<int64_t>::max();

// For operands that are not negative. A result that does not fit is kSaturated.
inline int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kSaturated : sum;
}

inline int64_t SaturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kSaturated : product;
}

template <typename Range>
int64_t Product(const Range& factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) product = SaturatingMultiply(product, factor);
  return product;
}

// To the nearest integer, for a value that is not negative.
inline int64_t SaturatingRound(double value) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): llround is a library call on a hot path.
  return value < 9e18 ? static_cast<int64_t>(value + 0.5) : kSaturated;
}

inline int64_t CeilDivide(int64_t a, int64_t b) { return (a / b) + (a % b == 0 ? 0 : 1); }

inline int64_t RoundUp(int64_t a, int64_t multiple) {
  return SaturatingMultiply(CeilDivide(a, multiple), multiple);
}

}  // namespace podsim
