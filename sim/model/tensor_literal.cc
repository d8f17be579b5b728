#include "podsim/sim/model/tensor_literal.h"

#include <algorithm>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

absl::Status TensorLiteral::Validate() const {
  if (const auto* defect = std::get_if<absl::Status>(&values)) return *defect;
  PODSIM_RETURN_IF_ERROR(ValidateShape(shape));
  // Where the bytes do not suit the shape, FromBytes words the refusal.
  const auto* all = std::get_if<All>(&values);
  const auto* repeating = std::get_if<Repeating>(&values);
  if (all != nullptr && std::ssize(*all) != ValueBytes()) {
    return Tensor::FromBytes(dtype, shape, *all).status();
  }
  if (repeating != nullptr && (std::ssize(repeating->first) > ValueBytes() ||
                               repeating->first.size() % std::max(1, SizeOf(dtype)) != 0)) {
    return Tensor::FromBytes(dtype, shape, repeating->first).status();
  }
  return absl::OkStatus();
}

int64_t TensorLiteral::ValueBytes() const {
  if (std::holds_alternative<NoValues>(values) || !ValidateShape(shape).ok()) return 0;
  return Product(shape) * SizeOf(dtype);
}

absl::StatusOr<Tensor> TensorLiteral::Materialize(uint64_t seed) const {
  PODSIM_RETURN_IF_ERROR(Validate());
  if (std::holds_alternative<NoValues>(values)) return Tensor::ShapeOnly(dtype, shape);
  if (std::holds_alternative<Iota>(values)) return Tensor::Iota(dtype, shape);
  if (std::holds_alternative<Random>(values)) return Tensor::Random(dtype, shape, seed);
  if (std::holds_alternative<Lent>(values))
    return Refuse(Reason::kInvalidTensor,
                  "\"array\" numbers the arrays that Python lends to a step, and there is no such "
                  "array here");
  if (std::holds_alternative<Corners>(values)) return Tensor::Corners(dtype, shape, seed);
  if (const auto* all = std::get_if<All>(&values)) return Tensor::FromBytes(dtype, shape, *all);

  Bytes bytes = std::get<Repeating>(values).first;
  if (auto zeros = Tensor::Filled(dtype, shape, 0); !zeros.ok() || bytes.empty()) return zeros;
  const size_t given = bytes.size();
  const size_t element = SizeOf(dtype);
  bytes.resize(ValueBytes());
  // The last element given fills the rest.
  for (size_t i = given; i < bytes.size(); ++i) bytes[i] = bytes[i - element];
  return Tensor::FromBytes(dtype, shape, std::move(bytes));
}

}  // namespace podsim
