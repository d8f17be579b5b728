// A dtype and a shape, with optional values:
//
//   Tensor t = *Tensor::Of<float>({2, 2}, {1, 2, 3, 4});
//   Tensor big = *Tensor::ShapeOnly(DType::kBf16, {1 << 20, 1 << 20});  // Takes no memory.
//
// Values are row-major and immutable, and copies of a tensor share them. Among doubles, a complex
// number is its real part and then its imaginary part.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

#include "podsim/sim/model/dtype.h"

namespace podsim {

using Shape = std::vector<int64_t>;
using Bytes = std::vector<std::byte>;

// Refuses negative sizes, and ranks and element counts past the limits.
absl::Status ValidateShape(const Shape& shape);

template <typename T>
inline constexpr DType kDTypeOf = DType::kUnknown;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::kS8;
template <>
inline constexpr DType kDTypeOf<int16_t> = DType::kS16;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::kS32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::kS64;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::kU8;
template <>
inline constexpr DType kDTypeOf<uint16_t> = DType::kU16;
template <>
inline constexpr DType kDTypeOf<uint32_t> = DType::kU32;
template <>
inline constexpr DType kDTypeOf<uint64_t> = DType::kU64;
template <>
inline constexpr DType kDTypeOf<float> = DType::kF32;
template <>
inline constexpr DType kDTypeOf<double> = DType::kF64;

class Tensor {
 public:
  // A shape-only f32 scalar.
  Tensor() = default;

  static absl::StatusOr<Tensor> ShapeOnly(DType dtype, Shape shape);
  // `bytes` are the elements as the machine holds them, and must fill the shape.
  static absl::StatusOr<Tensor> FromBytes(DType dtype, Shape shape, Bytes bytes);
  // The same without a copy. `owner` keeps the bytes alive, and nobody may change them meanwhile.
  static absl::StatusOr<Tensor> Borrow(DType dtype, Shape shape, absl::Span<const std::byte> bytes,
                                       std::shared_ptr<const void> owner);
  // Floats are rounded to the dtype. For integers and `pred`, each value must fit exactly.
  static absl::StatusOr<Tensor> FromDoubles(DType dtype, Shape shape,
                                            absl::Span<const double> values);
  template <typename T>
  static absl::StatusOr<Tensor> Of(Shape shape, const std::vector<T>& values) {
    static_assert(kDTypeOf<T> != DType::kUnknown, "use FromDoubles for pred, f16 and bf16");
    const auto* first = reinterpret_cast<const std::byte*>(values.data());
    return FromBytes(kDTypeOf<T>, std::move(shape),
                     Bytes(first, first + (values.size() * sizeof(T))));
  }

  // These refuse a tensor past the limit on real memory.
  static absl::StatusOr<Tensor> Filled(DType dtype, Shape shape, double value);
  // 0, 1, 2...; integers wrap.
  static absl::StatusOr<Tensor> Iota(DType dtype, Shape shape);
  // Floats in [-1, 1], integers in [0, 100).
  static absl::StatusOr<Tensor> Random(DType dtype, Shape shape, uint64_t seed);
  // Half of the values are small and ordinary. The rest are those where arithmetic goes wrong: the
  // ends of the dtype's range, NaN, infinities, subnormals, ties, and the limits of narrower
  // dtypes.
  static absl::StatusOr<Tensor> Corners(DType dtype, Shape shape, uint64_t seed);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t element_count() const;
  int64_t byte_size() const { return element_count() * SizeOf(dtype_); }
  bool has_values() const { return owner_ != nullptr; }
  // Empty for a shape-only tensor.
  absl::Span<const std::byte> bytes() const { return bytes_; }
  // Empty for a shape-only tensor. Integers above 2^53 are rounded.
  std::vector<double> ToDoubles() const;
  // Such as "f32[2,2]".
  std::string TypeString() const;

  // The same dtype, shape and bits.
  bool operator==(const Tensor& other) const;

 private:
  static absl::StatusOr<Tensor> Holding(DType dtype, Shape shape, absl::Span<const std::byte> bytes,
                                        std::shared_ptr<const void> owner);

  DType dtype_ = DType::kF32;
  Shape shape_;
  absl::Span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace podsim
