#include "podsim/sim/formats/mlir/mlir_attributes.h"

#include <algorithm>
#include <cstdint>
#include <memory>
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

constexpr int64_t kMostAliasedValues = int64_t{1} << 21;

AttrValue Nested(const Attrs& attrs) {
  std::vector<AttrValue> pairs;
  for (const auto& [key, value] : attrs) pairs.push_back({std::vector<AttrValue>{{key}, value}});
  return {std::move(pairs)};
}

int64_t CountValues(const AttrValue& value) {
  int64_t count = 1;
  if (const auto* list = value.get<std::vector<AttrValue>>()) {
    for (const AttrValue& item : *list) count += CountValues(item);
  }
  return count;
}

bool IsInBareWord(char c) {
  return absl::ascii_isalnum(c) || std::string_view("_.$-+").find(c) != std::string_view::npos;
}

// MLIR writes i1, i32, si32 and ui32, and TensorFlow's dialect f32ref or int32ref for a ref.
std::optional<DType> ElementTypeNamed(std::string_view name) {
  constexpr std::string_view kRef = "ref";
  if (name.ends_with(kRef)) name.remove_suffix(kRef.size());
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
  if (list == nullptr) return members;
  for (const AttrValue& item : *list) {
    if (const auto* name = item.get<std::string>()) members.emplace_back(*name, AttrValue());
    const auto* pair = item.get<std::vector<AttrValue>>();
    if (pair == nullptr || pair->size() != 2) continue;
    if (const auto* key = pair->front().get<std::string>())
      members.emplace_back(*key, pair->back());
  }
  return members;
}

// After the opening quote. An escape is a letter, or a byte as two hexadecimal digits.
std::string MlirAttributeParser::RestOfString() {
  std::string text;
  while (!Consume(rest_, "\"")) {
    if (rest_.empty() || Touches('\n')) Fail("a string on this line is never closed");
    const bool is_escape = Consume(rest_, "\\");
    const bool is_at_byte =
        rest_.size() >= 2 && absl::ascii_isxdigit(rest_[0]) && absl::ascii_isxdigit(rest_[1]);
    if (is_escape && is_at_byte) {
      text += absl::HexStringToBytes(ToAbsl(Advance(2)));
    } else if (is_escape && Consume(rest_, "n")) {
      text += '\n';
    } else if (is_escape && Consume(rest_, "t")) {
      text += '\t';
    } else {
      text += Advance(1);
    }
  }
  return text;
}

std::string MlirAttributeParser::Word() {
  if (Take("\"")) return RestOfString();
  const std::string_view word = TakeWhile(IsInBareWord);
  if (word.empty()) FailExpecting("a name");
  return std::string(word);
}

// `2x?x`, or `*x` for an unknown rank.
std::optional<Shape> MlirAttributeParser::Sizes() {
  if (Take("*")) {
    Take("x");
    return std::nullopt;
  }
  Shape shape;
  while (Peek() == '?' || absl::ascii_isdigit(Peek())) {
    shape.push_back(Take("?") ? -1 : Digits("a size"));
    Take("x");
  }
  return shape;
}

// `shape` is that of the tensor around it. A resource has the shape of its variable instead.
MlirType MlirAttributeParser::ElementType(std::optional<Shape> shape) {
  const bool has_mark = Take("!");
  const std::string full_name = Word();
  const bool is_alias = has_mark && full_name.find('.') == std::string::npos && Peek() != '<';
  if (is_alias) {
    const auto alias = type_aliases_.find(full_name);
    if (alias == type_aliases_.end()) Fail(Cat("no earlier line defines the type !", full_name));
    MlirType type = alias->second;
    const bool is_scalar = type.dtype != DType::kResource && type.shape == Shape();
    if (is_scalar) type.shape = std::move(shape);
    return type;
  }
  MlirType type{.shape = std::move(shape)};
  std::string name = full_name.substr(full_name.rfind('.') + 1);
  if (name == "resource") type.shape.reset();
  if (name == "complex" && Take("<")) {
    List(">", [&] { name = Type().dtype == DType::kF32 ? "c64" : "c128"; });
  } else if (Take("<")) {
    List(">", [&] {
      const MlirType inner = Type();
      if (name != "resource") return;
      type.held = inner.dtype;
      type.shape = inner.shape;
    });
  }
  if (name == "control" || name == "token") return {.is_control = true};
  const std::optional<DType> dtype = ElementTypeNamed(name);
  if (!dtype) Fail(Cat("podsim does not read the type ", Quoted(name)));
  type.dtype = *dtype;
  return type;
}

MlirType MlirAttributeParser::Type() {
  if (!Take("tensor<")) return ElementType(Shape());
  MlirType type = ElementType(Sizes());
  Expect(">");
  return type;
}

AttrValue MlirAttributeParser::Number() {
  const std::string word = Word();
  double real = 0;
  if (const std::optional<int64_t> whole = ParseInt(word)) return {*whole};
  if (word == "true" || word == "false") return {word == "true"};
  if (word.starts_with("0x") && Take(":")) {
    const DType dtype = Type().dtype;
    if (!IsStandard(dtype)) FailExpecting("the type of a number");
    const Tensor bits = *Tensor::FromBytes(dtype, {}, HexBytes(word, dtype, /*is_quoted=*/false));
    return IsFloat(dtype) ? AttrValue{bits.ToDoubles()[0]} : AttrValue{IntegersOf(bits)[0]};
  }
  if (word.starts_with("0x") || !absl::SimpleAtod(word, &real))
    Fail(Cat("podsim does not read the value ", Quoted(word)));
  return {real};
}

void MlirAttributeParser::DenseElements(std::vector<std::string>& elements, bool& is_quoted) {
  if (Take("[")) {
    List("]", [&] { DenseElements(elements, is_quoted); });
  } else if (Take("(")) {
    // A complex number.
    List(")", [&] { elements.push_back(Word()); });
  } else {
    is_quoted = Peek() == '"';
    elements.push_back(Word());
  }
}

// After "dense<". A single element fills the whole shape.
AttrValue MlirAttributeParser::Dense() {
  std::vector<std::string> elements;
  bool is_quoted = false;
  List(">", [&] { DenseElements(elements, is_quoted); });
  Expect(":");
  const MlirType type = Type();
  TensorLiteral literal{type.dtype, type.shape.value_or(Shape())};
  if (IsStandard(type.dtype)) {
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
  const bool has_prefix = Consume(text, "0x");
  const bool suits_dtype = is_quoted ? text.size() % digits == 0 : text.size() <= digits;
  if (!has_prefix || !suits_dtype || !std::ranges::all_of(text, absl::ascii_isxdigit))
    Fail(Cat("this is no ", NameOf(dtype), " constant in hexadecimal"));
  if (dtype == DType::kPred)
    Fail("podsim does not read booleans that are packed in bits; print their elements");
  const std::string leading_zeros(is_quoted ? 0 : digits - text.size(), '0');
  std::string bytes = absl::HexStringToBytes(Cat(leading_zeros, text));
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

// After the "#".
AttrValue MlirAttributeParser::AliasOrDialectAttr() {
  const std::string name = Word();
  const auto alias = attribute_aliases_.find(name);
  if (alias == attribute_aliases_.end()) return DialectAttr(name);
  aliased_values_ += CountValues(alias->second);
  if (aliased_values_ > kMostAliasedValues)
    Fail(Cat("the aliases stand for more values than the limit of ", kMostAliasedValues));
  return alias->second;
}

// Such as #tf_type.shape<2x?>. One that podsim has no use for is kept as its name.
AttrValue MlirAttributeParser::DialectAttr(const std::string& name) {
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
  if (Take("#")) return AliasOrDialectAttr();
  if (rest_.starts_with("affine_map<")) return DialectAttr(Word());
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
  const bool is_flag = rest_.starts_with("true") || rest_.starts_with("false");
  const bool is_type = Peek() == '!' || (absl::ascii_isalpha(Peek()) && !is_flag);
  if (is_type) return {std::string(NameOf(Type().dtype))};
  AttrValue number = Number();
  if (Take(":")) {
    Take("!");
    Word();
  }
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
    const auto alias = location_aliases_.find(Word());
    Expect(")");
    return alias == location_aliases_.end() ? "" : alias->second;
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
    if (token == "(") ++depth;
    if (token == ")") --depth;
  }
  return name;
}

void MlirAttributeParser::ReadLocationAliases() {
  const TextCursor start = *this;
  while (!AtEnd()) {
    if (Take("#")) {
      const std::string name(TakeWhile(IsInBareWord));
      if (Take("=")) location_aliases_[name] = Location();
    }
    Advance(rest_.find('\n'));
  }
  TextCursor::operator=(start);
}

void MlirAttributeParser::AliasDefinition() {
  const bool is_type = Take("!");
  if (!is_type) Expect("#");
  const std::string name = Word();
  Expect("=");
  if (is_type) {
    // Older versions have a keyword here.
    Take("type ");
    type_aliases_[name] = Type();
  } else if (Peek() == 'l' && rest_.starts_with("loc(")) {
    Location();
  } else {
    attribute_aliases_[name] = Attribute();
  }
}

}  // namespace podsim
