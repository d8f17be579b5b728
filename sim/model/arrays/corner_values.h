// Draws the values at which arithmetic on a type tends to go wrong.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "podsim/sim/base/support/random.h"
#include "podsim/sim/model/arrays/element_types.h"

namespace podsim {

// The powers of two at which some dtype's range, or a float's exact integers, end.
inline int DrawCornerExponent(RandomStream& random) {
  constexpr auto kExponents = std::to_array<int>({0, 3, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63});
  return kExponents.at(random.Below(kExponents.size()));
}

// A dtype that cannot hold the number wraps it.
template <typename T>
T DrawCornerInteger(DType dtype, RandomStream& random) {
  const auto [least, most] = RangeOfIntegers<T>(dtype);
  if (random.Below(3) == 0) return random.Below(2) == 0 ? least : most;
  const uint64_t power = uint64_t{1} << DrawCornerExponent(random);
  const uint64_t near_power = power + random.Below(3) - 1;
  return static_cast<T>(random.Below(2) == 0 ? near_power : 0 - near_power);
}

template <typename T>
T DrawCornerFloat(RandomStream& random) {
  // Halving and doubling find the ends of any format.
  static const std::array<double, 2> kEnds = [] {
    const auto holds = [](double value) { return ToDouble(RoundTo<T>(value)) == value; };
    double least = 1;
    while (least / 2 > 0 && holds(least / 2)) least /= 2;
    double most = 1;
    while (std::isfinite(most * 2) && holds(most * 2)) most *= 2;
    for (double bit = most / 2; most + bit > most && holds(most + bit) && std::isfinite(most + bit);
         bit /= 2)
      most += bit;
    return std::array{least, most};
  }();
  const auto [least, most] = kEnds;
  const double power = std::ldexp(1.0, DrawCornerExponent(random));
  const auto sizes = std::to_array<double>({NAN, NAN, HUGE_VAL, 0, 0.5, 1.5, 2.5, least, 5 * least,
                                            most, power, power - 0.5, power + 1});
  const double size = sizes.at(random.Below(sizes.size()));
  const bool is_negative = random.Below(2) == 0 && !std::isnan(size);
  return RoundTo<T>(is_negative ? -size : size);
}

}  // namespace podsim
