// The types of a tensor's elements, with their names and sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace podsim {

// The numbers are those of TensorFlow's DataType, which graph files and the op table use.
enum class DType : uint8_t {
  kUnknown = 0,
  kF32 = 1,
  kF64 = 2,
  kS32 = 3,
  kU8 = 4,
  kS16 = 5,
  kS8 = 6,
  kString = 7,
  kC64 = 8,
  kS64 = 9,
  kPred = 10,
  kQint8 = 11,
  kQuint8 = 12,
  kQint32 = 13,
  kBf16 = 14,
  kQint16 = 15,
  kQuint16 = 16,
  kU16 = 17,
  kC128 = 18,
  kF16 = 19,
  kResource = 20,
  kVariant = 21,
  kU32 = 22,
  kU64 = 23,
  kF8e5m2 = 24,
  kF8e4m3fn = 25,
  kF8e4m3fnuz = 26,
  kF8e4m3b11fnuz = 27,
  kF8e5m2fnuz = 28,
  kS4 = 29,
  kU4 = 30,
};
inline constexpr int kDTypeCount = 31;

// XLA's name, such as "f32".
std::string_view NameOf(DType dtype);
// Takes XLA's, NumPy's and TensorFlow's names ("f32", "float32", "DT_FLOAT"), in any letter case.
// A ref dtype gives the dtype that it refers to.
std::optional<DType> ParseDType(std::string_view name);
// Every name that ParseDType takes without a prefix or suffix.
std::vector<std::string_view> DTypeSpellings();

// Bytes an element. Handles (`string`, `resource`, `variant`) count as a pointer.
int SizeOf(DType dtype);
// Whether podsim holds values of this dtype. Tensors of the others are shape-only.
bool HasValues(DType dtype);
// `pred`, integers of 8 to 64 bits and floats of 16 to 64. Graphs and streams compute only these.
bool IsStandard(DType dtype);
// The dtype of a complex number's two parts. Any other dtype is its own.
DType RealTypeOf(DType dtype);
inline bool IsComplex(DType dtype) { return RealTypeOf(dtype) != dtype; }
// A tensor holds each element of these in a byte, as NumPy does.
inline bool IsFourBits(DType dtype) { return dtype == DType::kS4 || dtype == DType::kU4; }

}  // namespace podsim
