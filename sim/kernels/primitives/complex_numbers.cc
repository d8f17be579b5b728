#include "podsim/sim/kernels/primitives/complex_numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unsupported/Eigen/FFT>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

// One of a single operand ignores its second.
struct ComplexOp {
  std::string_view name;
  Complex (*apply)(Complex, Complex);
};

Complex ComplexPower(Complex base, Complex exponent) {
  if (exponent == 0.0) return 1;
  return base == 0.0 && exponent.real() > 0 && exponent.imag() == 0 ? 0 : std::pow(base, exponent);
}

// These two keep their precision near zero.
Complex ComplexExpm1(Complex z, Complex /*unused*/) {
  const double half_sine = std::sin(z.imag() / 2);
  return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * half_sine * half_sine),
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex ComplexLog1p(Complex z, Complex /*unused*/) {
  constexpr double kNearZero = 0.5;
  if (std::abs(z) > kNearZero) return std::log(z + 1.0);
  return {std::log1p((2 * z.real()) + std::norm(z)) / 2, std::arg(z + 1.0)};
}

constexpr auto kComplexOps = std::to_array<ComplexOp>({
    {"complex", [](Complex a, Complex b) { return Complex(a.real(), b.real()); }},
    {"real", [](Complex a, Complex) { return Complex(a.real()); }},
    {"imag", [](Complex a, Complex) { return Complex(a.imag()); }},
    {"add", [](Complex a, Complex b) { return a + b; }},
    {"subtract", [](Complex a, Complex b) { return a - b; }},
    {"multiply", [](Complex a, Complex b) { return a * b; }},
    {"divide", [](Complex a, Complex b) { return a / b; }},
    {"power", ComplexPower},
    {"negate", [](Complex a, Complex) { return -a; }},
    {"abs", [](Complex a, Complex) { return Complex(std::abs(a)); }},
    {"sign", [](Complex a, Complex) { return a == 0.0 ? a : a / std::abs(a); }},
    {"exponential", [](Complex a, Complex) { return std::exp(a); }},
    {"exponential-minus-one", ComplexExpm1},
    {"log", [](Complex a, Complex) { return std::log(a); }},
    {"log-plus-one", ComplexLog1p},
    {"logistic", [](Complex a, Complex) { return 1.0 / (1.0 + std::exp(-a)); }},
    {"sqrt", [](Complex a, Complex) { return std::sqrt(a); }},
    {"rsqrt", [](Complex a, Complex) { return 1.0 / std::sqrt(a); }},
    {"sine", [](Complex a, Complex) { return std::sin(a); }},
    {"cosine", [](Complex a, Complex) { return std::cos(a); }},
    {"tan", [](Complex a, Complex) { return std::tan(a); }},
    {"tanh", [](Complex a, Complex) { return std::tanh(a); }},
});

// Replaces each line along the axis by its transform.
void TransformAlong(const Shape& shape, size_t axis, bool is_inverse,
                    std::vector<Complex>& values) {
  const int64_t length = shape[axis];
  if (length <= 1) return;
  const Shape strides = StridesOf(shape);
  Shape starts = shape;
  starts[axis] = 1;
  Eigen::FFT<double> fft;
  std::vector<Complex> line(length);
  std::vector<Complex> transformed(length);
  ForEachOffset(starts, strides, 0, [&](int64_t /*position*/, int64_t start) {
    for (int64_t i = 0; i < length; ++i) line[i] = values[start + (i * strides[axis])];
    if (is_inverse) {
      fft.inv(transformed.data(), line.data(), length);
    } else {
      fft.fwd(transformed.data(), line.data(), length);
    }
    for (int64_t i = 0; i < length; ++i) values[start + (i * strides[axis])] = transformed[i];
  });
}

// Cuts the rows of a spectrum to a shorter length, or completes them as that of real numbers is:
// the second half is the conjugate of the first, reversed.
std::vector<Complex> WithRowLength(const std::vector<Complex>& values, int64_t from, int64_t to) {
  std::vector<Complex> resized;
  for (int64_t start = 0; start < std::ssize(values); start += from) {
    for (int64_t i = 0; i < to; ++i)
      resized.push_back(i < from ? values[start + i] : std::conj(values[start + to - i]));
  }
  return resized;
}

}  // namespace

std::vector<Complex> ComplexNumbersOf(const Tensor& tensor) {
  const std::vector<double> parts = tensor.ToDoubles();
  if (!IsComplex(tensor.dtype())) return {parts.begin(), parts.end()};
  std::vector<Complex> values;
  values.reserve(parts.size() / 2);
  for (size_t i = 0; i < parts.size(); i += 2) values.emplace_back(parts[i], parts[i + 1]);
  return values;
}

Tensor WithComplexNumbers(const Tensor& blank, const std::vector<Complex>& values) {
  std::vector<double> parts;
  for (const Complex& value : values) {
    parts.push_back(value.real());
    if (IsComplex(blank.dtype())) parts.push_back(value.imag());
  }
  return WithReals(blank, parts);
}

bool HasComplexKernel(std::string_view name) {
  return std::ranges::count(kComplexOps, name, &ComplexOp::name) > 0;
}

Tensor ComplexElementwise(std::string_view name, const Tensors& operands, DType result) {
  NeedShape(operands.back(), operands.front().shape());
  Tensor blank = Blank(result, operands.front().shape());
  if (!AllHaveValues(operands)) return blank;
  const auto* op = std::ranges::find(kComplexOps, name, &ComplexOp::name);
  Need(op != kComplexOps.end(), name, " takes no complex numbers");
  std::vector<Complex> a = ComplexNumbersOf(operands.front());
  const std::vector<Complex> b = ComplexNumbersOf(operands.back());
  for (size_t i = 0; i < a.size(); ++i) a[i] = op->apply(a[i], b[i]);
  return WithComplexNumbers(blank, a);
}

Tensor Fft(const Tensor& tensor, FftType type, const Shape& lengths, DType result) {
  const size_t rank = tensor.shape().size();
  Need(!lengths.empty() && lengths.size() <= rank, "it needs a dimension for each of its lengths");
  const size_t first = rank - lengths.size();
  Shape whole = tensor.shape();
  std::ranges::copy(lengths, whole.begin() + static_cast<ptrdiff_t>(first));
  Shape half = Blank(result, whole).shape();
  half.back() = lengths.back() == 0 ? 0 : (lengths.back() / 2) + 1;
  NeedShape(tensor, type == FftType::kToReals ? half : whole);
  Tensor blank = Blank(result, type == FftType::kOfReals ? half : whole);
  if (!tensor.has_values()) return blank;

  const bool is_inverse = type == FftType::kInverse || type == FftType::kToReals;
  std::vector<Complex> values = ComplexNumbersOf(tensor);
  for (size_t axis = first; axis + 1 < rank; ++axis)
    TransformAlong(tensor.shape(), axis, is_inverse, values);
  if (type == FftType::kToReals) values = WithRowLength(values, half.back(), whole.back());
  TransformAlong(whole, rank - 1, is_inverse, values);
  if (type == FftType::kOfReals) values = WithRowLength(values, whole.back(), half.back());
  PODSIM_CHECK(std::ssize(values) == blank.element_count());
  return WithComplexNumbers(blank, values);
}

}  // namespace podsim
