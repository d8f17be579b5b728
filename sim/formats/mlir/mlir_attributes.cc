#include "podsim/sim/formats/mlir/mlir_attributes.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/formats/graphs/graph_proto.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/model/arrays/element_types.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {
namespace {

AttrValue Nested(const Attrs& attrs) {
  std::vector<AttrValue> pairs;
  for (const auto& [key, value] : attrs) pairs.push_back({std::vector<AttrValue>{{key}, value}});
  return {std::move(pairs)};
}

// MLIR writes i1, i32, si32 and ui32, and TensorFlow's dialect f32ref or int32ref for a ref.
std::optional<DType> ElementTypeNamed(std::string_view name) {
  if (name.ends_with("ref")) name.remove_suffix(3);
  if (name == "i1") return DType::kPred;
  if (const std::optional<DType> dtype = ParseDType(name)) return dtype;
  if (Consume(name, "ui")) return ParseDType(Cat("u", name));
  if (Consume(name, "si") || Consume(name, "i")) return ParseDType(Cat("s", name));
  return std::nullopt;
}

}  // namespace

Attrs MembersOf(const AttrValue* dictionary) {
  Attrs members;
  const auto* list = dictionary == nullptr ? nullptr : dictionary->get<std::vector<AttrValue>>();
  for (const AttrValue& item : list == nullptr ? std::vector<AttrValue>() : *list) {
    const auto* pair = item.get<std::vector<AttrValue>>();
    if (const auto* name = item.get<std::string>()) members.emplace_back(*name, AttrValue());
    if (pair != nullptr && pair->size() == 2 && pair->front().get<std::string>() != nullptr)
      members.emplace_back(*pair->front().get<std::string>(), pair->back());
  }
  return members;
}

std::string MlirAttributeParser::Word() {
  std::string word;
  if (!Take("\"")) {
    word =
        Advance(std::find_if(rest_.begin(), rest_.end(),
                             [](char c) {
                               return !absl::ascii_isalnum(c) &&
                                      std::string_view("_.$-+").find(c) == std::string_view::npos;
                             }) -
                rest_.begin());
    if (word.empty()) FailExpecting("a name");
    return word;
  }
  while (!Consume(rest_, "\"")) {
    if (rest_.empty() || rest_[0] == '\n') Fail("a string on this line is never closed");
    if (!Consume(rest_, "\\")) {
      word += Advance(1);
    } else if (rest_.size() >= 2 && absl::ascii_isxdigit(rest_[0]) &&
               absl::ascii_isxdigit(rest_[1])) {
      word += absl::HexStringToBytes(ToAbsl(Advance(2)));
    } else {
      word += Consume(rest_, "n") ? "\n" : (Consume(rest_, "t") ? "\t" : Advance(1));
    }
  }
  return word;
}

std::optional<Shape> MlirAttributeParser::Sizes() {
  if (Take("*")) {
    Take("x");
    return std::nullopt;
  }
  Shape shape;
  for (; Peek() == '?' || absl::ascii_isdigit(Peek()); Take("x")) {
    const std::optional<int64_t> size = Take("?") ? -1 : ConsumeDigits(rest_);
    if (!size) FailExpecting("a size");
    shape.push_back(*size);
  }
  return shape;
}

MlirType MlirAttributeParser::Type() {
  MlirType type{.shape = Shape()};
  const bool is_tensor = Take("tensor<");
  if (is_tensor) type.shape = Sizes();
  Take("!");
  std::string name = Word();
  name = name.substr(name.rfind('.') + 1);
  if (name == "complex" && Take("<")) {
    name = Word() == "f32" ? "c64" : "c128";
    Expect(">");
  } else if (Take("<")) {
    List(">", [&] {
      const MlirType inner = Type();
      if (name == "resource") std::tie(type.held, type.shape) = std::pair(inner.dtype, inner.shape);
    });
  } else if (name == "resource") {
    type.shape.reset();
  }
  if (name == "control" || name == "token") return {.is_control = true};
  const std::optional<DType> dtype = ElementTypeNamed(name);
  if (!dtype) Fail(Cat("podsim does not read the type ", Quoted(name)));
  type.dtype = *dtype;
  if (is_tensor) Expect(">");
  return type;
}

AttrValue MlirAttributeParser::Number() {
  const std::string word = Word();
  double real = 0;
  if (const std::optional<int64_t> whole = ParseInt(word)) return {*whole};
  if (word == "true" || word == "false") return {word == "true"};
  if (word.starts_with("0x") && Take(":")) {
    const DType dtype = Type().dtype;
    if (!HasValues(dtype)) FailExpecting("the type of a number");
    const Tensor bits = *Tensor::FromBytes(dtype, {}, HexBytes(word, dtype, /*is_quoted=*/false));
    return IsFloat(dtype) ? AttrValue{bits.ToDoubles()[0]} : AttrValue{IntegersOf(bits)[0]};
  }
  if (word.starts_with("0x") || !absl::SimpleAtod(word, &real))
    Fail(Cat("podsim does not read the value ", Quoted(word)));
  return {real};
}

void MlirAttributeParser::DenseElements(std::vector<std::string>& elements, bool& is_quoted) {
  if (Take("[")) return List("]", [&] { DenseElements(elements, is_quoted); });
  // A complex number.
  if (Take("(")) return List(")", [&] { elements.push_back(Word()); });
  is_quoted = Peek() == '"';
  elements.push_back(Word());
}

AttrValue MlirAttributeParser::Dense() {
  std::vector<std::string> elements;
  bool is_quoted = false;
  List(">", [&] { DenseElements(elements, is_quoted); });
  Expect(":");
  const MlirType type = Type();
  TensorLiteral literal{type.dtype, type.shape.value_or(Shape())};
  if (HasValues(type.dtype)) {
    Bytes bytes;
    for (const std::string& text : elements) {
      const Bytes more = is_quoted || text.starts_with("0x") ? HexBytes(text, type.dtype, is_quoted)
                                                             : ScalarBytes(text, type.dtype);
      bytes.insert(bytes.end(), more.begin(), more.end());
    }
    if (std::ssize(bytes) == SizeOf(type.dtype)) {
      literal.values = TensorLiteral::Repeating{bytes};
    } else {
      literal.values = bytes;
    }
  }
  return {std::make_shared<const TensorLiteral>(std::move(literal))};
}

// A string has all the elements, least significant byte first. A number has the bits of one.
Bytes MlirAttributeParser::HexBytes(std::string_view text, DType dtype, bool is_quoted) const {
  const size_t digits = 2 * static_cast<size_t>(SizeOf(dtype));
  if (!Consume(text, "0x") || !std::ranges::all_of(text, absl::ascii_isxdigit) ||
      (is_quoted ? text.size() % digits != 0 : text.size() > digits))
    Fail(Cat("this is no ", NameOf(dtype), " constant in hexadecimal"));
  if (dtype == DType::kPred)
    Fail("podsim does not read booleans that are packed in bits; print their elements");
  std::string bytes =
      absl::HexStringToBytes(Cat(std::string(is_quoted ? 0 : digits - text.size(), '0'), text));
  if (!is_quoted) std::ranges::reverse(bytes);
  const auto* first = reinterpret_cast<const std::byte*>(bytes.data());
  return {first, first + bytes.size()};
}

Bytes MlirAttributeParser::ScalarBytes(std::string_view text, DType dtype) const {
  return VisitElementType(dtype, [&]<typename T>(T /*example*/) {
    std::optional<T> value = ParseElement<T>(text);
    // MLIR's iN has no sign, and so takes both ranges.
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      if (!value) value = ParseElement<std::make_unsigned_t<T>>(text);
    }
    if (!value) Fail(Cat(Quoted(text), " is no ", NameOf(dtype)));
    Bytes bytes(sizeof(T));
    StoreElement(bytes.data(), 0, *value);
    return bytes;
  });
}

AttrValue MlirAttributeParser::String(const std::string& text) const {
  try {
    return DemangleAttr(text).value_or(AttrValue{text});
  } catch (const BadInput& error) {
    Fail(error.problem());
  }
}

// After the opening one.
void MlirAttributeParser::SkipToClosingAngle() {
  for (int depth = 1; depth > 0;) {
    if (Peek() == 0) FailExpecting("'>'");
    if (Peek() == '"') {
      Word();
    } else if (!Take("->")) {
      const std::string_view token = Advance(1);
      if (token == "<") ++depth;
      if (token == ">") --depth;
    }
  }
}

// A constant whose values the printer left out.
AttrValue MlirAttributeParser::Elided() {
  SkipToClosingAngle();
  Expect(":");
  const MlirType type = Type();
  return {std::make_shared<const TensorLiteral>(
      TensorLiteral{type.dtype, type.shape.value_or(Shape())})};
}

// Such as #tf_type.shape<2x?>. One that podsim has no use for is kept as its name.
AttrValue MlirAttributeParser::DialectAttr() {
  const std::string name = Word();
  if (!Take("<")) return {Cat("#", name)};
  if (name.ends_with(".gpu_device_metadata")) return Nested(Dictionary(">"));
  if (name.ends_with(".shape")) {
    const std::optional<Shape> shape = Sizes();
    Expect(">");
    return shape ? ListAttr(*shape) : AttrValue();
  }
  if (name.ends_with(".func") && Take("@")) {
    AttrValue function{Word()};
    SkipToClosingAngle();
    return function;
  }
  if (Take("tensor_proto")) {
    Expect(":");
    const Bytes text = HexBytes(Word(), DType::kU8, /*is_quoted=*/true);
    for (const char* token : {">", ":"}) Expect(token);
    Type();
    return String({reinterpret_cast<const char*>(text.data()), text.size()});
  }
  SkipToClosingAngle();
  return {Cat("#", name)};
}

// It only repeats what a function's block says.
AttrValue MlirAttributeParser::FunctionType() {
  List(")", [&] { Type(); });
  Expect("->");
  if (Take("(")) {
    List(")", [&] { Type(); });
  } else {
    Type();
  }
  return {};
}

AttrValue MlirAttributeParser::Attribute() {
  std::vector<AttrValue> list;
  if (Take("dense<")) return Dense();
  if (Take("#")) return DialectAttr();
  if (Take("{")) return Nested(Dictionary("}"));
  if (Take("dense_resource<") || Take("opaque<")) return Elided();
  if (Take("(")) return FunctionType();
  if (Take("unit")) return {true};
  if (Take("@")) return {Word()};
  if (Peek() == '"') return String(Word());
  if (Take("array<")) {
    Word();
    Take(":");
    List(">", [&] { list.push_back(Number()); });
    return {std::move(list)};
  }
  if (Take("[")) {
    List("]", [&] { list.push_back(Attribute()); });
    return {std::move(list)};
  }
  if (Peek() == '!' ||
      (absl::ascii_isalpha(Peek()) && !rest_.starts_with("true") && !rest_.starts_with("false")))
    return {std::string(NameOf(Type().dtype))};
  AttrValue number = Number();
  if (Take(":")) Word();
  return number;
}

Attrs MlirAttributeParser::Dictionary(std::string_view close) {
  Attrs attrs;
  List(close, [&] {
    std::string key = Word();
    attrs.emplace_back(std::move(key), Take("=") ? Attribute() : AttrValue{true});
  });
  return attrs;
}

std::string MlirAttributeParser::Location() {
  if (!Take("loc(")) return "";
  if (Take("#")) {
    const auto alias = aliases_.find(Word());
    Expect(")");
    return alias == aliases_.end() ? "" : alias->second;
  }
  // A string before a colon is a file's name, and one that ends in a colon is an op's.
  std::string name;
  for (int depth = 1; depth > 0;) {
    if (Peek() == 0) FailExpecting("')'");
    if (Peek() == '"') {
      const std::string word = Word();
      if (name.empty() && Peek() != ':' && !word.ends_with(':')) name = word;
      continue;
    }
    const std::string_view token = Advance(1);
    depth += (token == "(" ? 1 : 0) - (token == ")" ? 1 : 0);
  }
  return name;
}

void MlirAttributeParser::ReadAliases() {
  int line = line_ - 1;
  for (const std::string_view text : Split(rest_, '\n')) {
    ++line;
    if (!Trim(text).starts_with("#loc")) continue;
    MlirAttributeParser alias(Trim(text).substr(1), *file_, line);
    const std::string key = alias.Word();
    if (alias.Take("=")) aliases_[key] = alias.Location();
  }
}

}  // namespace podsim
