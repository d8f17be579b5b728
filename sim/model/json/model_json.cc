#include "podsim/sim/model/json/model_json.h"

#include <limits>
#include <utility>

#include "podsim/sim/model/arrays/element_types.h"

namespace podsim {
namespace {

struct TensorInput {
  DType dtype = DType::kF32;
  Shape shape;
  std::optional<Json> values;
  std::optional<Json> fill;
  std::optional<uint64_t> array;
};

double ReadFloat(Json json) {
  if (!json.is_string()) return json.AsDouble();
  constexpr std::array<std::string_view, 3> kNames = {"nan", "inf", "-inf"};
  return std::array<double, 3>{NAN, HUGE_VAL, -HUGE_VAL}[ReadChoice(json, kNames)];
}

// Empty if the number does not fit.
template <typename T>
std::optional<T> ReadElement(Json json) {
  if constexpr (std::is_same_v<T, bool>) {
    if (!json.is_number()) return json.AsBool();
    if (json.AsDouble() != 0 && json.AsDouble() != 1) return std::nullopt;
    return json.AsDouble() == 1;
  } else if constexpr (std::is_integral_v<T>) {
    const double number = json.AsDouble();
    if (json.type() == JsonType::kBigInt) {
      return std::in_range<T>(json.AsUnsigned()) ? std::optional(static_cast<T>(json.AsUnsigned()))
                                                 : std::nullopt;
    }
    if (!json.is_integer() && (number != std::trunc(number) || std::abs(number) >= 0x1p63)) {
      return std::nullopt;
    }
    return std::in_range<T>(json.AsInt()) ? std::optional(static_cast<T>(json.AsInt()))
                                          : std::nullopt;
  } else {
    return RoundTo<T>(ReadFloat(json));
  }
}

absl::StatusOr<Bytes> ReadElements(DType dtype, const std::vector<Json>& elements) {
  // FromBytes words the refusal.
  if (!HasValues(dtype)) return Tensor::FromBytes(dtype, {}, {}).status();
  return VisitElementType(dtype, [&]<typename T>(T) -> absl::StatusOr<Bytes> {
    Bytes bytes(elements.size() * sizeof(T));
    int64_t index = 0;
    for (const Json element : elements) {
      const std::optional<T> value = ReadElement<T>(element);
      const bool fits =
          value && (!IsFourBits(dtype) || FitsInteger<int8_t>(dtype, element.AsDouble()));
      if (!fits) {
        return Refuse(Reason::kInvalidTensor, "the value ", Preview(element), " does not fit in ",
                      NameOf(dtype));
      }
      StoreElement(bytes.data(), index, *value);
      ++index;
    }
    return bytes;
  });
}

}  // namespace

template <>
struct Table<TensorInput> {
  static constexpr std::string_view kName = "tensor";
  static Fields<TensorInput> Make() {
    return {
        Required<&TensorInput::dtype>("dtype", "The type of the elements, such as \"f32\"."),
        Required<&TensorInput::shape>("shape", "The size of each dimension."),
        Optional<&TensorInput::values, Unread<Codec<std::vector<Json>>>>(
            "values", "Every value, flat and row-major. Without values a tensor is shape-only."),
        Optional<&TensorInput::array>(
            "array", "In place of values, for the Python package: which of its arrays."),
        Optional<&TensorInput::fill>("fill",
                                     R"("iota", "random", "corners" or a number, for the values.)"),
    };
  }
};

DType Codec<DType>::Read(Json json) {
  const std::optional<DType> dtype = ParseDType(json.AsString());
  if (!dtype) json.Fail(Unknown("dtype", json.AsString(), DTypeSpellings()));
  return *dtype;
}

std::string Codec<DType>::Schema(SchemaDefinitions& definitions) {
  definitions.emplace("dtype", AnyOfSchema({EnumSchema(DTypeSpellings()), R"({"type":"string"})"}));
  return R"({"$ref":"#/definitions/dtype"})";
}

DeviceRef Codec<DeviceRef>::Read(Json json) {
  if (json.is_number()) return Codec<int>::Read(json);
  if (!json.is_string()) json.FailExpecting("a device's name or id");
  return std::string(json.AsString());
}

std::string Codec<DeviceRef>::Schema(SchemaDefinitions& /*definitions*/) {
  return R"({"type":["string","integer"]})";
}

TensorLiteral Codec<TensorLiteral>::Read(Json json) {
  auto input = podsim::Read<TensorInput>(json);
  TensorLiteral literal{input.dtype, std::move(input.shape), {}};
  if (input.array) {
    literal.values = TensorLiteral::Lent{*input.array};
    return literal;
  }
  if (input.values && input.fill) input.fill->Fail("give 'values' or 'fill', not both");
  if (input.fill && input.fill->is_string()) {
    constexpr std::array<std::string_view, 6> kFills = {"iota", "random", "corners",
                                                        "nan",  "inf",    "-inf"};
    const std::string_view fill = kFills[ReadChoice(*input.fill, kFills)];
    if (fill == "iota") {
      literal.values = TensorLiteral::Iota();
      return literal;
    }
    if (fill == "corners") {
      literal.values = TensorLiteral::Corners();
      return literal;
    }
    if (fill == "random") {
      literal.values = TensorLiteral::Random();
      return literal;
    }
  }
  if (!input.values && !input.fill) return literal;
  absl::StatusOr<Bytes> bytes =
      ReadElements(input.dtype, input.fill ? std::vector{*input.fill}
                                           : podsim::Read<std::vector<Json>>(*input.values));
  if (!bytes.ok()) {
    literal.values = bytes.status();
  } else if (input.values) {
    literal.values = *std::move(bytes);
  } else {
    // A complex number gets an imaginary part of zero.
    bytes->resize(SizeOf(input.dtype));
    const bool no_elements = std::count(literal.shape.begin(), literal.shape.end(), 0) > 0;
    literal.values = TensorLiteral::Repeating{no_elements ? Bytes() : *std::move(bytes)};
  }
  return literal;
}

std::string Codec<TensorLiteral>::Schema(SchemaDefinitions& definitions) {
  return Codec<TensorInput>::Schema(definitions);
}

void WriteValues(const Tensor& tensor, JsonWriter& out) {
  if (!tensor.has_values()) return;
  out.Key("values").BeginArray();
  VisitElementType(tensor.dtype(), [&]<typename T>(T) {
    const int64_t count = tensor.element_count() * PartsOf(tensor.dtype());
    for (int64_t i = 0; i < count; ++i) {
      const T value = LoadElement<T>(tensor.bytes().data(), i);
      if constexpr (kIsNarrowFloat<T>) {
        out.Value(ToDouble(value));
      } else {
        out.Value(value);
      }
    }
  });
  out.EndArray();
}

void WriteTensor(const Tensor& tensor, JsonWriter& out) {
  out.BeginObject().Member("dtype", NameOf(tensor.dtype())).Member("shape", tensor.shape());
  WriteValues(tensor, out);
  out.EndObject();
}

}  // namespace podsim
