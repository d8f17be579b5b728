#include "podsim/sim/model/tensor.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/model/arrays/corner_values.h"
#include "podsim/sim/model/arrays/element_types.h"
#include "podsim/sim/model/arrays/float_environment.h"

namespace podsim {
namespace {

absl::Status CheckCanHoldValues(const Tensor& tensor) {
  if (!HasValues(tensor.dtype())) {
    return Refuse(Reason::kUnsupported, "podsim holds no values of dtype ", NameOf(tensor.dtype()),
                  "; leave them out for a shape-only tensor");
  }
  if (tensor.byte_size() > limits::kValueBytes) {
    return Refuse(Reason::kLimitExceeded, "the values of ", tensor.TypeString(), " would take ",
                  FormatBytes(tensor.byte_size()), " of real memory, past the limit of ",
                  FormatBytes(limits::kValueBytes), "; leave them out for a shape-only tensor");
  }
  return absl::OkStatus();
}

absl::Status CheckCount(const Tensor& tensor, int64_t count) {
  const int64_t needed = tensor.element_count() * PartsOf(tensor.dtype());
  if (count == needed) return absl::OkStatus();
  return Refuse(Reason::kInvalidTensor, tensor.TypeString(), " needs ", Counted(needed, "value"),
                IsComplex(tensor.dtype()) ? " (each real part, and then its imaginary part)" : "",
                ", but has ", count);
}

absl::Status CheckFits(DType dtype, double value) {
  const bool fits = VisitElementType(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return value == std::trunc(value) && FitsInteger<T>(dtype, value);
    }
    return true;
  });
  if (fits) return absl::OkStatus();
  return Refuse(Reason::kInvalidTensor, "the value ", value, " does not fit in ", NameOf(dtype));
}

// Keeps the low four bits of each byte, with the sign of an s4 extended.
void WrapToFourBits(DType dtype, Bytes& bytes) {
  for (std::byte& byte : bytes) {
    const bool is_negative = dtype == DType::kS4 && (byte & std::byte{0x08}) != std::byte{0};
    byte = is_negative ? byte | std::byte{0xf0} : byte & std::byte{0x0f};
  }
}

// `element(T{}, index)` gives each value, or each part of a complex one.
template <typename Element>
absl::StatusOr<Tensor> Generate(DType dtype, Shape shape, const Element& element) {
  PODSIM_ASSIGN_OR_RETURN(const Tensor tensor, Tensor::ShapeOnly(dtype, shape));
  PODSIM_RETURN_IF_ERROR(CheckCanHoldValues(tensor));
  Bytes bytes(tensor.byte_size());
  VisitElementType(dtype, [&]<typename T>(T type) {
    const int64_t count = tensor.element_count() * PartsOf(dtype);
    for (int64_t i = 0; i < count; ++i) StoreElement<T>(bytes.data(), i, element(type, i));
  });
  return Tensor::FromBytes(dtype, std::move(shape), std::move(bytes));
}

}  // namespace

absl::Status ValidateShape(const Shape& shape) {
  if (shape.size() > limits::kRank) {
    return Refuse(Reason::kLimitExceeded, "a shape of ", shape.size(),
                  " dimensions is past the limit of ", limits::kRank);
  }
  // Sizes of zero are passed over, so that no product of some dimensions can overflow.
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) {
      return Refuse(Reason::kInvalidTensor, "the shape ", Bracketed(shape), " has a negative size");
    }
    elements = SaturatingMultiply(elements, std::max<int64_t>(size, 1));
  }
  if (elements <= limits::kElements) return absl::OkStatus();
  return Refuse(Reason::kInvalidTensor, "the shape ", Bracketed(shape),
                " has more elements than the limit of 2^56");
}

absl::StatusOr<Tensor> Tensor::ShapeOnly(DType dtype, Shape shape) {
  PODSIM_RETURN_IF_ERROR(ValidateShape(shape));
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::FromBytes(DType dtype, Shape shape, Bytes bytes) {
  if (IsFourBits(dtype)) WrapToFourBits(dtype, bytes);
  auto owner = std::make_shared<const Bytes>(std::move(bytes));
  const absl::Span<const std::byte> all = *owner;
  return Holding(dtype, std::move(shape), all, std::move(owner));
}

absl::StatusOr<Tensor> Tensor::Borrow(DType dtype, Shape shape, absl::Span<const std::byte> bytes,
                                      std::shared_ptr<const void> owner) {
  // Others leave anything in the high half of such a byte.
  if (IsFourBits(dtype) || owner == nullptr)
    return FromBytes(dtype, std::move(shape), {bytes.begin(), bytes.end()});
  return Holding(dtype, std::move(shape), bytes, std::move(owner));
}

absl::StatusOr<Tensor> Tensor::Holding(DType dtype, Shape shape, absl::Span<const std::byte> bytes,
                                       std::shared_ptr<const void> owner) {
  PODSIM_ASSIGN_OR_RETURN(Tensor tensor, ShapeOnly(dtype, std::move(shape)));
  if (!HasValues(dtype)) return CheckCanHoldValues(tensor);
  const int part_bytes = SizeOf(RealTypeOf(dtype));
  if (bytes.size() % part_bytes != 0) {
    return Refuse(Reason::kInvalidTensor, bytes.size(), " bytes are no whole number of ",
                  NameOf(dtype), " values");
  }
  PODSIM_RETURN_IF_ERROR(CheckCount(tensor, std::ssize(bytes) / part_bytes));
  tensor.bytes_ = bytes;
  tensor.owner_ = std::move(owner);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::FromDoubles(DType dtype, Shape shape,
                                           absl::Span<const double> values) {
  PODSIM_ASSIGN_OR_RETURN(const Tensor tensor, ShapeOnly(dtype, shape));
  PODSIM_RETURN_IF_ERROR(CheckCount(tensor, std::ssize(values)));
  PODSIM_RETURN_IF_ERROR(CheckCanHoldValues(tensor));
  for (const double value : values) PODSIM_RETURN_IF_ERROR(CheckFits(dtype, value));
  return Generate(dtype, std::move(shape),
                  [&]<typename T>(T, int64_t i) { return RoundTo<T>(values[i]); });
}

absl::StatusOr<Tensor> Tensor::Filled(DType dtype, Shape shape, double value) {
  if (HasValues(dtype)) PODSIM_RETURN_IF_ERROR(CheckFits(dtype, value));
  return Generate(dtype, std::move(shape), [&]<typename T>(T, int64_t i) {
    const bool is_imaginary = i % PartsOf(dtype) == 1;
    return RoundTo<T>(is_imaginary ? 0 : value);
  });
}

absl::StatusOr<Tensor> Tensor::Iota(DType dtype, Shape shape) {
  const int parts = PartsOf(dtype);
  return Generate(dtype, std::move(shape), [&]<typename T>(T, int64_t i) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(i);
    } else {
      const int64_t value = i % parts == 0 ? i / parts : 0;
      return RoundTo<T>(static_cast<double>(value));
    }
  });
}

absl::StatusOr<Tensor> Tensor::Random(DType dtype, Shape shape, uint64_t seed) {
  RandomStream random(seed, "tensor");
  return Generate(dtype, std::move(shape), [&]<typename T>(T, int64_t) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(random.Below(std::is_same_v<T, bool> ? 2 : 100));
    } else {
      return RoundTo<T>((2 * random.Uniform()) - 1);
    }
  });
}

absl::StatusOr<Tensor> Tensor::Corners(DType dtype, Shape shape, uint64_t seed) {
  RandomStream random(seed, "corners");
  return Generate(dtype, std::move(shape), [&]<typename T>(T, int64_t) {
    const bool is_corner = random.Below(2) == 0;
    const auto ordinary = static_cast<int>(random.Below(8));
    if constexpr (std::is_same_v<T, bool>) {
      return is_corner;
    } else if constexpr (std::is_integral_v<T>) {
      return is_corner ? DrawCornerInteger<T>(dtype, random) : static_cast<T>(ordinary);
    } else {
      return is_corner ? DrawCornerFloat<T>(random) : RoundTo<T>((ordinary - 3) / 4.0);
    }
  });
}

int64_t Tensor::element_count() const { return Product(shape_); }

std::vector<double> Tensor::ToDoubles() const {
  if (!has_values()) return {};
  std::vector<double> values(element_count() * PartsOf(dtype_));
  VisitElementType(dtype_, [&]<typename T>(T) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = ToDouble(LoadElement<T>(bytes_.data(), i));
    }
  });
  if (FloatEnvironment::Current().flushes_subnormals) {
    for (double& value : values) value = Flushed(dtype_, value);
  }
  return values;
}

std::string Tensor::TypeString() const { return Cat(NameOf(dtype_), "[", Join(shape_, ","), "]"); }

bool Tensor::operator==(const Tensor& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ && has_values() == other.has_values() &&
         bytes() == other.bytes();
}

}  // namespace podsim
