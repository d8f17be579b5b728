// The 8-bit floats of XLA and ml_dtypes.
#pragma once

#include <cstdint>

#include "podsim/sim/model/dtype.h"

namespace podsim {

bool IsFloat8(DType dtype);
double DecodeFloat8(DType dtype, uint8_t bits);
// Rounds to nearest even. A number that is too large becomes an infinity, or without one a NaN.
uint8_t EncodeFloat8(DType dtype, double value);

template <DType kDType>
struct Float8 {
  static constexpr DType kFormat = kDType;
  uint8_t bits = 0;
};

template <typename T>
inline constexpr bool kIsFloat8 = requires { T::kFormat; };

}  // namespace podsim
