// Kernels on complex numbers. They work in doubles, and round once.
#pragma once

#include <complex>
#include <cstdint>
#include <string_view>
#include <vector>

#include "podsim/sim/kernels/primitives/elements.h"

namespace podsim {

using Complex = std::complex<double>;

// Of a tensor of any dtype.
std::vector<Complex> ComplexNumbersOf(const Tensor& tensor);
// A dtype that is not complex takes the real parts.
Tensor WithComplexNumbers(const Tensor& blank, const std::vector<Complex>& values);

// Whether ComplexElementwise has XLA's opcode.
bool HasComplexKernel(std::string_view name);
Tensor ComplexElementwise(std::string_view name, const Tensors& operands, DType result);

enum class FftType : uint8_t { kForward, kInverse, kOfReals, kToReals };
// Along the last dimensions, whose sizes in the domain of time are `lengths`. The spectrum of reals
// keeps only the first half of its last dimension. An inverse divides by the product of the
// lengths.
Tensor Fft(const Tensor& tensor, FftType type, const Shape& lengths, DType result);

}  // namespace podsim
