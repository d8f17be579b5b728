#include "podsim/sim/kernels/primitives/elements.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/status/statusor.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/arrays/element_types.h"
#include "podsim/sim/model/arrays/float_environment.h"

namespace podsim {
namespace {

Tensor Checked(absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) FailKernel(tensor.status());
  return *std::move(tensor);
}

}  // namespace

void FailInvalidTensor(std::initializer_list<TextPiece> problem) {
  FailKernel(RefusalOf(Reason::kInvalidTensor, problem));
}

void NeedShape(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return;
  Need(false, "an operand is ", tensor.TypeString(), ", and needs the shape ", Bracketed(shape));
}

void NeedDimensions(const Shape& dimensions, size_t rank) {
  std::vector<bool> is_taken(rank);
  for (const int64_t dimension : dimensions) {
    Need(dimension >= 0 && std::cmp_less(dimension, rank), "there is no dimension ", dimension,
         " at rank ", rank);
    Need(!is_taken[dimension], "dimension ", dimension, " is named twice");
    is_taken[dimension] = true;
  }
}

bool AllHaveValues(const Tensors& tensors) {
  return std::all_of(tensors.begin(), tensors.end(),
                     [](const Tensor& tensor) { return tensor.has_values(); });
}

bool IsFloat(DType dtype) {
  return dtype == DType::kF32 || dtype == DType::kF64 || dtype == DType::kF16 ||
         dtype == DType::kBf16 || IsFloat8(dtype);
}

bool IsSigned(DType dtype) {
  return dtype == DType::kS32 || dtype == DType::kS64 || dtype == DType::kS16 ||
         dtype == DType::kS8 || dtype == DType::kS4;
}

Tensor Blank(DType dtype, Shape shape) {
  return Checked(Tensor::ShapeOnly(dtype, std::move(shape)));
}

Tensor WithoutValues(const Tensor& tensor) { return Blank(tensor.dtype(), tensor.shape()); }

Bytes RoomFor(const Tensor& blank) {
  if (blank.byte_size() > limits::kValueBytes) {
    FailKernel(Refuse(Reason::kLimitExceeded, "the values of ", blank.TypeString(),
                      " pass the limit of ", FormatBytes(limits::kValueBytes), " of real memory"));
  }
  return Bytes(blank.byte_size());
}

Tensor WithBytes(const Tensor& blank, Bytes bytes) {
  return Checked(Tensor::FromBytes(blank.dtype(), blank.shape(), std::move(bytes)));
}

std::vector<int64_t> IntegersOf(const Tensor& tensor) {
  Need(!IsFloat(RealTypeOf(tensor.dtype())), "an operand is ", NameOf(tensor.dtype()),
       ", and needs to be an integer");
  std::vector<int64_t> values(tensor.element_count());
  const std::byte* bytes = tensor.bytes().data();
  VisitElementType(tensor.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): s8 is a number.
        values[i] = static_cast<int64_t>(LoadElement<T>(bytes, i));
      }
    }
  });
  return values;
}

Tensor WithIntegers(const Tensor& blank, const std::vector<int64_t>& values) {
  Bytes bytes = RoomFor(blank);
  VisitElementType(blank.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (int64_t i = 0; i < std::ssize(values); ++i)
        StoreElement(bytes.data(), i, static_cast<T>(values[i]));
    }
  });
  return WithBytes(blank, std::move(bytes));
}

Tensor WithReals(const Tensor& blank, const std::vector<double>& values) {
  const DType dtype = blank.dtype();
  const bool flushes = FloatEnvironment::Current().flushes_subnormals;
  Bytes bytes = RoomFor(blank);
  VisitElementType(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const double value = flushes ? Flushed(dtype, values[i]) : values[i];
      if constexpr (std::is_same_v<T, bool> || !std::is_integral_v<T>) {
        StoreElement(bytes.data(), i, RoundTo<T>(value));
      } else if (FitsInteger<T>(dtype, value)) {
        StoreElement(bytes.data(), i, static_cast<T>(value));
      } else if (!std::isnan(value)) {
        // As in XLA, integers saturate, and a NaN is 0.
        const auto [least, most] = RangeOfIntegers<T>(dtype);
        StoreElement(bytes.data(), i, value < 0 ? least : most);
      }
    }
  });
  return WithBytes(blank, std::move(bytes));
}

Shape Pick(const Shape& sizes, const Shape& dimensions) {
  Shape picked;
  picked.reserve(dimensions.size());
  for (const int64_t dimension : dimensions) picked.push_back(sizes[dimension]);
  return picked;
}

Shape Others(const Shape& taken, size_t rank) {
  Shape others;
  for (int64_t dimension = 0; std::cmp_less(dimension, rank); ++dimension) {
    if (std::find(taken.begin(), taken.end(), dimension) == taken.end())
      others.push_back(dimension);
  }
  return others;
}

Shape Joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace podsim
