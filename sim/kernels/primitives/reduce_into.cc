#include "podsim/sim/kernels/primitives/reduce_into.h"

#include "podsim/sim/model/arrays/element_types.h"
#include "podsim/sim/model/arrays/float_environment.h"

namespace podsim {
namespace {

template <typename T>
T Combine(Reduction reduction, T a, T b) {
  const bool is_sum = reduction == Reduction::kSum || reduction == Reduction::kAvg;
  const bool is_arithmetic = is_sum || reduction == Reduction::kProd;
  const bool is_max = reduction == Reduction::kMax;
  if constexpr (std::is_same_v<T, bool>) {
    return is_sum || is_max ? a || b : a && b;
  } else if constexpr (std::is_integral_v<T>) {
    if (!is_arithmetic) return (a < b) == is_max ? b : a;
    using Unsigned = std::make_unsigned_t<T>;
    const uint64_t x = static_cast<Unsigned>(a);
    const uint64_t y = static_cast<Unsigned>(b);
    return static_cast<T>(is_sum ? x + y : x * y);
  } else {
    const double x = ToDouble(a);
    const double y = ToDouble(b);
    if (is_arithmetic) return RoundTo<T>(is_sum ? x + y : x * y);
    if (std::isunordered(x, y)) return std::isnan(x) ? a : b;
    // -0 is below +0, so that the order of operands never shows.
    const bool is_less = x == y ? std::signbit(x) : x < y;
    return is_less == is_max ? b : a;
  }
}

}  // namespace

bool CanReduce(Reduction reduction, DType dtype) {
  return !IsComplex(dtype) || reduction == Reduction::kSum || reduction == Reduction::kAvg;
}

void ScaleForAverage(DType dtype, int members, absl::Span<std::byte> data) {
  VisitElementType(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < std::ssize(data) / SizeOf(RealTypeOf(dtype)); ++i) {
      const T element = LoadElement<T>(data.data(), i);
      if constexpr (std::is_integral_v<T>) {
        using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
        StoreElement(data.data(), i, static_cast<T>(Wide{element} / static_cast<Wide>(members)));
      } else {
        const double share = ToDouble(RoundTo<T>(1.0 / members));
        StoreElement(data.data(), i, RoundTo<T>(ToDouble(element) * share));
      }
    }
  });
}

void ApplyFloatEnvironment(Reduction reduction, DType dtype, absl::Span<std::byte> data) {
  const FloatEnvironment& environment = FloatEnvironment::Current();
  const bool is_extreme = reduction == Reduction::kMax || reduction == Reduction::kMin;
  const bool skips_nans = is_extreme && environment.skips_nans;
  if (!skips_nans && !environment.flushes_subnormals) return;
  const double identity = reduction == Reduction::kMax ? -HUGE_VAL : HUGE_VAL;
  VisitElementType(dtype, [&]<typename T>(T) {
    if constexpr (!std::is_integral_v<T>) {
      for (int64_t i = 0; i < std::ssize(data) / SizeOf(RealTypeOf(dtype)); ++i) {
        double value = ToDouble(LoadElement<T>(data.data(), i));
        if (environment.flushes_subnormals) value = Flushed(dtype, value);
        if (skips_nans && std::isnan(value)) value = identity;
        StoreElement(data.data(), i, RoundTo<T>(value));
      }
    }
  });
}

void ReduceInto(Reduction reduction, DType dtype, const std::byte* from, std::byte* into,
                int64_t count) {
  PODSIM_CHECK(CanReduce(reduction, dtype));
  VisitElementType(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < count * PartsOf(dtype); ++i) {
      StoreElement(into, i, Combine(reduction, LoadElement<T>(into, i), LoadElement<T>(from, i)));
    }
  });
}

}  // namespace podsim
