#include "podsim/sim/kernels/primitives/elementwise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "podsim/sim/kernels/primitives/complex_numbers.h"
#include "podsim/sim/model/arrays/element_types.h"
#include "podsim/sim/model/arrays/float_environment.h"

namespace podsim {
namespace {

using Int = int64_t;
using Type = IntegerType;

uint64_t Bits(Int value) { return static_cast<uint64_t>(value); }
Int Wrapped(uint64_t bits) { return static_cast<Int>(bits); }
uint64_t OwnBits(Int value, Type type) { return Bits(value) & (~uint64_t{0} >> (64 - type.bits)); }
bool IsLess(Int a, Int b, Type type) { return type.is_signed ? a < b : Bits(a) < Bits(b); }
bool IsShift(Int count, Type type) { return count >= 0 && count < type.bits; }

Int Divide(Int a, Int b, Type type) {
  if (b == 0) return -1;
  if (!type.is_signed) return Wrapped(Bits(a) / Bits(b));
  return b == -1 ? Wrapped(0 - Bits(a)) : a / b;
}

Int Remainder(Int a, Int b, Type type) {
  if (b == 0) return a;
  if (!type.is_signed) return Wrapped(Bits(a) % Bits(b));
  return b == -1 ? 0 : a % b;
}

Int Power(Int base, Int exponent, Type type) {
  if (IsLess(exponent, 0, type) && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  // By repeated squaring.
  uint64_t square = Bits(base);
  for (uint64_t rest = Bits(exponent); rest != 0; rest /= 2) {
    if (rest % 2 == 1) power *= square;
    square *= square;
  }
  return Wrapped(power);
}

// The element's own top bit is moved to bit 63 first, so that an unsigned one extends it too.
Int ShiftArithmetic(Int a, Int count, Type type) {
  const int spare = 64 - type.bits;
  return Wrapped(Bits(a) << spare) >> (IsShift(count, type) ? spare + count : 63);
}

// A NaN wins, and -0 is below +0.
double Maximum(double a, double b) {
  if (std::isunordered(a, b) && FloatEnvironment::Current().skips_nans)
    return std::fmax(std::fmax(a, b), -HUGE_VAL);
  return std::isnan(a) || a > b || (a == b && !std::signbit(a)) ? a : b;
}
double Minimum(double a, double b) { return -Maximum(-a, -b); }

constexpr auto kOps = std::to_array<ElementwiseOp>({
    {"add", 2, [](double a, double b) { return a + b; },
     [](Int a, Int b, Type) { return Wrapped(Bits(a) + Bits(b)); }},
    {"multiply", 2, [](double a, double b) { return a * b; },
     [](Int a, Int b, Type) { return Wrapped(Bits(a) * Bits(b)); }},
    {"subtract", 2, [](double a, double b) { return a - b; },
     [](Int a, Int b, Type) { return Wrapped(Bits(a) - Bits(b)); }},
    {"divide", 2, [](double a, double b) { return a / b; }, Divide},
    {"remainder", 2, [](double a, double b) { return std::fmod(a, b); }, Remainder},
    {"maximum", 2, Maximum, [](Int a, Int b, Type t) { return IsLess(a, b, t) ? b : a; }},
    {"minimum", 2, Minimum, [](Int a, Int b, Type t) { return IsLess(a, b, t) ? a : b; }},
    {"power", 2, [](double a, double b) { return std::pow(a, b); }, Power, true},
    {"atan2", 2, [](double a, double b) { return std::atan2(a, b); }, nullptr, true},
    {"and", 2, nullptr, [](Int a, Int b, Type) { return a & b; }},
    {"or", 2, nullptr, [](Int a, Int b, Type) { return a | b; }},
    {"xor", 2, nullptr, [](Int a, Int b, Type) { return a ^ b; }},
    {"shift-left", 2, nullptr,
     [](Int a, Int b, Type t) { return IsShift(b, t) ? Wrapped(Bits(a) << b) : 0; }},
    {"shift-right-logical", 2, nullptr,
     [](Int a, Int b, Type t) { return IsShift(b, t) ? Wrapped(OwnBits(a, t) >> b) : 0; }},
    {"shift-right-arithmetic", 2, nullptr, ShiftArithmetic},
    {"not", 1, nullptr, [](Int a, Int, Type t) { return Wrapped(OwnBits(~a, t)); }},
    {"popcnt", 1, nullptr, [](Int a, Int, Type t) -> Int { return std::popcount(OwnBits(a, t)); }},
    {"count-leading-zeros", 1, nullptr,
     [](Int a, Int, Type t) -> Int { return std::countl_zero(OwnBits(a, t)) + t.bits - 64; }},
    {"negate", 1, [](double a, double) { return -a; },
     [](Int a, Int, Type) { return Wrapped(0 - Bits(a)); }},
    {"abs", 1, [](double a, double) { return std::fabs(a); },
     [](Int a, Int, Type t) { return IsLess(a, 0, t) ? Wrapped(0 - Bits(a)) : a; }},
    {"sign", 1,
     [](double a, double) { return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a); },
     [](Int a, Int, Type t) { return IsLess(a, 0, t) ? -1 : static_cast<Int>(a != 0); }},
    {"is-finite", 1, [](double a, double) { return std::isfinite(a) ? 1.0 : 0.0; }},
    {"floor", 1, [](double a, double) { return std::floor(a); }},
    {"ceil", 1, [](double a, double) { return std::ceil(a); }},
    {"round-nearest-afz", 1, [](double a, double) { return std::round(a); }},
    {"round-nearest-even", 1, [](double a, double) { return std::nearbyint(a); }},
    {"exponential", 1, [](double a, double) { return std::exp(a); }, nullptr, true},
    {"exponential-minus-one", 1, [](double a, double) { return std::expm1(a); }, nullptr, true},
    {"log", 1, [](double a, double) { return std::log(a); }, nullptr, true},
    {"log-plus-one", 1, [](double a, double) { return std::log1p(a); }, nullptr, true},
    {"logistic", 1, [](double a, double) { return 1 / (1 + std::exp(-a)); }, nullptr, true},
    {"sqrt", 1, [](double a, double) { return std::sqrt(a); }, nullptr, true},
    {"rsqrt", 1, [](double a, double) { return 1 / std::sqrt(a); }, nullptr, true},
    {"cbrt", 1, [](double a, double) { return std::cbrt(a); }, nullptr, true},
    {"sine", 1, [](double a, double) { return std::sin(a); }, nullptr, true},
    {"cosine", 1, [](double a, double) { return std::cos(a); }, nullptr, true},
    {"tan", 1, [](double a, double) { return std::tan(a); }, nullptr, true},
    {"tanh", 1, [](double a, double) { return std::tanh(a); }, nullptr, true},
    {"acos", 1, [](double a, double) { return std::acos(a); }, nullptr, true},
    {"acosh", 1, [](double a, double) { return std::acosh(a); }, nullptr, true},
    {"asin", 1, [](double a, double) { return std::asin(a); }, nullptr, true},
    {"asinh", 1, [](double a, double) { return std::asinh(a); }, nullptr, true},
    {"atanh", 1, [](double a, double) { return std::atanh(a); }, nullptr, true},
    {"cosh", 1, [](double a, double) { return std::cosh(a); }, nullptr, true},
    {"sinh", 1, [](double a, double) { return std::sinh(a); }, nullptr, true},
    {"erf", 1, [](double a, double) { return std::erf(a); }, nullptr, true},
});

template <typename T>
bool Holds(Comparison comparison, T a, T b) {
  switch (comparison) {
    case Comparison::kEq:
      return a == b;
    case Comparison::kNe:
      return a != b;
    case Comparison::kLt:
      return a < b;
    case Comparison::kLe:
      return a <= b;
    case Comparison::kGt:
      return a > b;
    case Comparison::kGe:
      break;
  }
  return a >= b;
}

template <typename T>
std::vector<int64_t> CompareAll(const std::vector<T>& a, const std::vector<T>& b,
                                Comparison comparison) {
  std::vector<int64_t> results(a.size());
  for (size_t i = 0; i < a.size(); ++i) results[i] = Holds(comparison, a[i], b[i]) ? 1 : 0;
  return results;
}

// Keeps a sticky bit in place of those that a double lacks, so that rounding again is harmless.
double ToDoubleRoundingToOdd(Int value, Type type) {
  constexpr int kExactBits = std::numeric_limits<double>::digits;
  constexpr uint64_t kLowBits = 0xfff;
  constexpr uint64_t kStickyBit = 0x800;
  const bool is_negative = IsLess(value, 0, type);
  uint64_t size = is_negative ? 0 - Bits(value) : Bits(value);
  const bool may_round = size >> kExactBits != 0 && (size & kLowBits) != 0;
  if (may_round) size = (size & ~kLowBits) | kStickyBit;
  return is_negative ? -static_cast<double>(size) : static_cast<double>(size);
}

// Changes each integer that stands for a float out of its range.
Tensor WithScrambledCasts(const std::vector<double>& floats, const Tensor& integers) {
  std::vector<Int> values = IntegersOf(integers);
  VisitElementType(integers.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      for (size_t i = 0; i < values.size(); ++i) {
        if (!FitsInteger<T>(integers.dtype(), floats[i])) values[i] = ~values[i];
      }
    }
  });
  return WithIntegers(integers, values);
}

int ExponentBitsOf(DType dtype) {
  if (IsFloat8(dtype)) return NameOf(dtype).starts_with("f8e5") ? 5 : 4;
  constexpr int kOfHalf = 5;
  constexpr int kOfSingleAndBfloat = 8;
  constexpr int kOfDouble = 11;
  if (dtype == DType::kF64) return kOfDouble;
  return dtype == DType::kF16 ? kOfHalf : kOfSingleAndBfloat;
}

}  // namespace

IntegerType IntegerType::Of(DType dtype) {
  if (IsFourBits(dtype)) return {4, IsSigned(dtype)};
  return {dtype == DType::kPred ? 1 : 8 * SizeOf(dtype), IsSigned(dtype)};
}

absl::Span<const ElementwiseOp> ElementwiseOps() { return kOps; }

const ElementwiseOp* FindElementwise(std::string_view name) {
  const auto* op =
      std::find_if(kOps.begin(), kOps.end(), [&](const auto& row) { return row.name == name; });
  return op == kOps.end() ? nullptr : op;
}

Tensor Elementwise(const ElementwiseOp& op, const Tensors& operands, DType result) {
  Need(std::ssize(operands) == op.arity, op.name, " takes ",
       op.arity == 1 ? "one operand" : "two operands");
  const Tensor& first = operands.front();
  const Tensor& last = operands.back();
  NeedShape(last, first.shape());
  Tensor blank = Blank(result, first.shape());
  if (!AllHaveValues(operands)) return blank;
  if (IsComplex(first.dtype()) || IsComplex(last.dtype()) || IsComplex(result))
    return ComplexElementwise(op.name, operands, result);
  if (IsFloat(first.dtype())) {
    Need(op.real != nullptr, op.name, " takes no floats");
    std::vector<double> a = first.ToDoubles();
    const std::vector<double> b = op.arity == 2 ? last.ToDoubles() : std::vector<double>();
    for (size_t i = 0; i < a.size(); ++i) a[i] = op.real(a[i], b.empty() ? 0 : b[i]);
    return WithReals(blank, a);
  }
  Need(op.integer != nullptr && !IsFloat(result), op.name, " of integers gives no ",
       NameOf(result));
  const Type type = Type::Of(first.dtype());
  std::vector<Int> a = IntegersOf(first);
  const std::vector<Int> b = op.arity == 2 ? IntegersOf(last) : std::vector<Int>();
  for (size_t i = 0; i < a.size(); ++i) a[i] = op.integer(a[i], b.empty() ? 0 : b[i], type);
  return WithIntegers(blank, a);
}

Tensor Elementwise(std::string_view name, const Tensors& operands) {
  return Elementwise(*FindElementwise(name), operands, operands.at(0).dtype());
}

// A float's bits order as an integer's do, once those of a negative one are flipped below the sign.
std::vector<int64_t> OrderKeys(const Tensor& tensor) {
  std::vector<Int> keys;
  if (IsFloat(tensor.dtype())) {
    for (const double value : tensor.ToDoubles()) {
      const auto bits = std::bit_cast<Int>(value);
      keys.push_back(bits < 0 ? bits ^ INT64_MAX : bits);
    }
    return keys;
  }
  keys = IntegersOf(tensor);
  if (tensor.dtype() == DType::kU64) {
    for (Int& key : keys) key ^= INT64_MIN;
  }
  return keys;
}

Tensor Compare(const Tensor& a, const Tensor& b, Comparison comparison, bool total_order) {
  NeedShape(b, a.shape());
  Tensor blank = Blank(DType::kPred, a.shape());
  if (!a.has_values() || !b.has_values()) return blank;
  if (IsComplex(a.dtype()) || IsComplex(b.dtype())) {
    Need(comparison == Comparison::kEq || comparison == Comparison::kNe,
         "complex numbers have no order");
    const std::vector<Complex> x = ComplexNumbersOf(a);
    const std::vector<Complex> y = ComplexNumbersOf(b);
    std::vector<Int> results(x.size());
    for (size_t i = 0; i < x.size(); ++i)
      results[i] = (x[i] == y[i]) == (comparison == Comparison::kEq) ? 1 : 0;
    return WithIntegers(blank, results);
  }
  return WithIntegers(blank, IsFloat(a.dtype()) && !total_order
                                 ? CompareAll(a.ToDoubles(), b.ToDoubles(), comparison)
                                 : CompareAll(OrderKeys(a), OrderKeys(b), comparison));
}

Tensor Convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor blank = Blank(dtype, tensor.shape());
  if (!tensor.has_values()) return blank;
  if (IsComplex(tensor.dtype()) || IsComplex(dtype))
    return WithComplexNumbers(blank, ComplexNumbersOf(tensor));
  if (IsFloat(tensor.dtype()) && !IsFloat(dtype) && FloatEnvironment::Current().scrambles_casts)
    return WithScrambledCasts(tensor.ToDoubles(), WithReals(blank, tensor.ToDoubles()));
  if (IsFloat(tensor.dtype()) || dtype == DType::kF64) return WithReals(blank, tensor.ToDoubles());
  if (!IsFloat(dtype)) return WithIntegers(blank, IntegersOf(tensor));
  const Type type = Type::Of(tensor.dtype());
  std::vector<double> values;
  for (const Int value : IntegersOf(tensor)) values.push_back(ToDoubleRoundingToOdd(value, type));
  return WithReals(blank, values);
}

// Each value is rounded to a whole number of units in the last kept place, with ties to even. Then
// one whose exponent is out of range becomes an infinity or a zero.
Tensor ReducePrecision(const Tensor& tensor, int64_t exponent_bits, int64_t mantissa_bits) {
  Need(exponent_bits >= 1 && mantissa_bits >= 0, "a float needs an exponent bit");
  if (!tensor.has_values()) return tensor;
  constexpr int64_t kMantissaBitsOfDouble = std::numeric_limits<double>::digits - 1;
  const int own_exponent_bits = ExponentBitsOf(tensor.dtype());
  const int own_least_exponent = 2 - (1 << (own_exponent_bits - 1));
  const int kept_bits = static_cast<int>(std::min<int64_t>(mantissa_bits, kMantissaBitsOfDouble));
  std::vector<double> values = tensor.ToDoubles();
  for (double& value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    const int unit = std::max(std::ilogb(value), own_least_exponent) - kept_bits;
    const double units = std::ldexp(value, -unit);
    // With no mantissa, the last bit that a tie makes even is that of the biased exponent.
    const bool ties_down = kept_bits == 0 && std::fabs(units) == 1.5 && unit % 2 != 0;
    value = std::ldexp(ties_down ? std::trunc(units) : std::nearbyint(units), unit);
    if (exponent_bits >= own_exponent_bits || value == 0) continue;
    const int most = (1 << (exponent_bits - 1)) - 1;
    if (std::ilogb(value) > most) value = std::copysign(HUGE_VAL, value);
    if (std::ilogb(value) <= -most) value = std::copysign(0.0, value);
  }
  return WithReals(tensor, values);
}

}  // namespace podsim
