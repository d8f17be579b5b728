#include "podsim/sim/formats/hlo/hlo_proto_types.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/model/arrays/element_types.h"

namespace podsim {
namespace {

// By the number of XLA's PrimitiveType.
constexpr auto kPrimitiveTypes = std::to_array<std::string_view>(
    {"",           "pred",       "s8",       "s16",       "s32",    "s64",
     "u8",         "u16",        "u32",      "u64",       "f16",    "f32",
     "f64",        "tuple",      "opaque",   "c64",       "bf16",   "token",
     "c128",       "f8e5m2",     "f8e4m3fn", "s4",        "u4",     "f8e4m3b11fnuz",
     "f8e5m2fnuz", "f8e4m3fnuz", "s2",       "u2",        "f8e4m3", "f8e3m4",
     "s1",         "u1",         "f4e2m1fn", "f8e8m0fnu", "buffer", "f6e3m2fn",
     "f6e2m3fn"});

std::string_view ElementTypeOf(const hlo_proto::Shape& shape) {
  const int number = shape.element_type();
  if (number > 0 && number < std::ssize(kPrimitiveTypes)) return kPrimitiveTypes[number];
  throw BadInput(Cat("an array has the unknown element type number ", number));
}

std::string LayoutText(const hlo_proto::Layout& layout) {
  std::string details;
  // Inner tiles do not change the size. A negative dimension is merged into the next.
  if (!layout.tiles().empty()) {
    std::vector<std::string> sizes;
    for (const int64_t size : layout.tiles(0).values()) sizes.push_back(size < 0 ? "*" : Cat(size));
    Append(details, "T(", Join(sizes, ","), ")");
  }
  if (layout.element_size_in_bits() > 0) Append(details, "E(", layout.element_size_in_bits(), ")");
  if (layout.memory_space() > 0) Append(details, "S(", layout.memory_space(), ")");
  return Cat("{", Join(layout.minor_to_major(), ","), details.empty() ? "" : ":", details, "}");
}

// Only the field of the literal's own type has anything in it.
Bytes RawBytesOf(const hlo_proto::Literal& literal) {
  Bytes bytes;
  const auto add = [&](const auto& field) {
    const auto* first = reinterpret_cast<const std::byte*>(field.data());
    bytes.insert(bytes.end(), first, first + (field.size() * sizeof(*field.data())));
  };
  for (const std::string* field :
       {&literal.u8s(), &literal.s8s(), &literal.u16s(), &literal.s16s(), &literal.f16s(),
        &literal.bf16s(), &literal.s4s(), &literal.u4s(), &literal.f8e5m2s(), &literal.f8e4m3fns(),
        &literal.f8e4m3b11fnuzs(), &literal.f8e5m2fnuzs(), &literal.f8e4m3fnuzs()})
    add(*field);
  add(literal.preds());
  add(literal.s32s());
  add(literal.s64s());
  add(literal.u32s());
  add(literal.u64s());
  add(literal.f32s());
  add(literal.f64s());
  add(literal.c64s());
  add(literal.c128s());
  return bytes;
}

// A literal's elements are stored in the order of its layout.
Tensor RowMajorTensorOf(const hlo_proto::Literal& literal, DType dtype) {
  const Shape sizes(literal.shape().dimensions().begin(), literal.shape().dimensions().end());
  const Shape all = Others({}, sizes.size());
  const auto& minor_to_major = literal.shape().layout().minor_to_major();
  const Shape order =
      minor_to_major.empty() ? all : Shape(minor_to_major.rbegin(), minor_to_major.rend());
  if (!std::ranges::is_permutation(order, all))
    throw BadInput("a constant's layout must name each dimension once");
  const absl::StatusOr<Tensor> stored =
      Tensor::FromBytes(dtype, Pick(sizes, order), RawBytesOf(literal));
  if (!stored.ok()) throw BadInput(Cat("a constant is damaged: ", stored.status().message()));
  return Transpose(*stored, InverseOrder(order));
}

}  // namespace

std::string HloTypeText(const hlo_proto::Shape& shape) {
  const std::string_view element = ElementTypeOf(shape);
  std::vector<std::string> parts;
  if (element == "tuple" || element == "buffer") {
    for (const hlo_proto::Shape& inner : shape.tuple_shapes()) parts.push_back(HloTypeText(inner));
    return Cat(element == "buffer" ? "b(" : "(", Join(parts), ")");
  }
  for (int i = 0; i < shape.dimensions_size(); ++i) {
    const bool is_dynamic = i < shape.is_dynamic_dimension_size() && shape.is_dynamic_dimension(i);
    parts.push_back(Cat(is_dynamic ? "<=" : "", shape.dimensions(i)));
  }
  return Cat(element, "[", Join(parts, ","), "]",
             shape.has_layout() ? LayoutText(shape.layout()) : "");
}

std::string HloLiteralText(const hlo_proto::Literal& literal) {
  const std::optional<DType> dtype =
      literal.has_shape() ? ParseDType(ElementTypeOf(literal.shape())) : std::nullopt;
  if (!dtype || !HasValues(*dtype)) return "{...}";
  const Tensor tensor = RowMajorTensorOf(literal, *dtype);
  std::string text = "{";
  VisitElementType(*dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < tensor.element_count() * PartsOf(*dtype); ++i) {
      const T element = LoadElement<T>(tensor.bytes().data(), i);
      if constexpr (std::is_same_v<T, bool>) {
        text += element ? "true," : "false,";
      } else if constexpr (std::is_integral_v<T>) {
        Append(text, +element, ",");
      } else {
        absl::StrAppendFormat(&text, "%.17g,", ToDouble(element));
      }
    }
  });
  return text + "}";
}

}  // namespace podsim
