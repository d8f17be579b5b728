#include "podsim/sim/base/json/json_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

constexpr size_t kLineWidth = 100;

template <typename Number>
JsonWriter& WriteNumber(JsonWriter& out, Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::isnan(number)) return out.Value("nan");
    if (std::isinf(number)) return out.Value(number > 0 ? "inf" : "-inf");
    // "-0" would read back as the integer zero.
    if (number == 0 && std::signbit(number)) return out.Raw("-0.0");
  }
  std::array<char, 32> digits{};
  std::to_chars_result written{};
  if constexpr (std::is_floating_point_v<Number>) {
    // Past this, a whole number in full would claim digits that the type does not hold.
    constexpr Number kExactIntegers = uint64_t{1} << std::numeric_limits<Number>::digits;
    written =
        std::abs(number) > kExactIntegers
            ? std::to_chars(digits.begin(), digits.end(), number, std::chars_format::scientific)
            : std::to_chars(digits.begin(), digits.end(), number);
  } else {
    written = std::to_chars(digits.begin(), digits.end(), number);
  }
  return out.Raw({digits.data(), written.ptr});
}

// Stops early once `text` is longer than `most`.
void AppendLine(Json value, size_t most, std::string& text) {
  if (!value.is_container()) {
    text += JsonWriter().Value(value).Take();
    return;
  }
  text += value.is_array() ? '[' : '{';
  const char* separator = "";
  for (const Json child : value) {
    if (text.size() > most) return;
    text += separator;
    separator = ", ";
    if (value.is_object()) Append(text, JsonWriter().Value(child.key()).Take(), ": ");
    AppendLine(child, most, text);
  }
  text += value.is_array() ? ']' : '}';
}

}  // namespace

void JsonWriter::Separate() {
  if (after_value_) text_ += ',';
  after_value_ = true;
}

JsonWriter& JsonWriter::Open(char bracket) {
  Separate();
  text_ += bracket;
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::Close(char bracket) {
  text_ += bracket;
  after_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::Key(std::string_view key) {
  Value(key);
  text_ += ':';
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::Raw(std::string_view json) {
  Separate();
  text_ += json;
  return *this;
}

JsonWriter& JsonWriter::Value(std::string_view text) {
  // Most strings need no escape, and are copied. The test has no branch, so that it is vectorised.
  unsigned special = 0;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    special |= static_cast<unsigned>(byte < ' ') | static_cast<unsigned>(byte > '~') |
               static_cast<unsigned>(c == '"') | static_cast<unsigned>(c == '\\');
  }
  if (special != 0) return Raw(JsonQuote(text));
  Separate();
  text_ += '"';
  text_ += text;
  text_ += '"';
  return *this;
}

JsonWriter& JsonWriter::Value(double number) { return WriteNumber(*this, number); }
JsonWriter& JsonWriter::Value(float number) { return WriteNumber(*this, number); }
JsonWriter& JsonWriter::Signed(int64_t number) { return WriteNumber(*this, number); }
JsonWriter& JsonWriter::Unsigned(uint64_t number) { return WriteNumber(*this, number); }

JsonWriter& JsonWriter::Value(Json value) {
  switch (value.type()) {
    case JsonType::kNull:
      return Null();
    case JsonType::kBool:
      return Value(value.AsBool());
    case JsonType::kInt:
      return Value(value.AsInt());
    case JsonType::kBigInt:
      return Value(value.AsUnsigned());
    case JsonType::kReal:
      return Value(value.AsDouble());
    case JsonType::kString:
      return Value(value.AsString());
    case JsonType::kArray:
      return Value<Json>(value);
    case JsonType::kObject:
      break;
  }
  BeginObject();
  for (const Json member : value) Member(member.key(), member);
  return EndObject();
}

std::string FormatJsonLine(Json value) {
  std::string text;
  AppendLine(value, SIZE_MAX, text);
  return text;
}

std::string FormatJson(Json value, std::string_view indent, size_t column) {
  std::string text;
  AppendLine(value, kLineWidth, text);
  if (value.size() == 0 || column + text.size() < kLineWidth) return text;
  const std::string inner = Cat(indent, "  ");
  text = value.is_array() ? "[" : "{";
  size_t line_start = 0;
  for (const Json child : value) {
    const std::string key = value.is_object() ? Cat(JsonQuote(child.key()), ": ") : "";
    const std::string item = key + FormatJson(child, inner, inner.size() + key.size());
    const bool first = text.size() == 1;
    if (!first) text += ',';
    // Numbers fill a line; anything else starts its own. The 2 is a space and a comma.
    const bool fits_on_line = text.size() - line_start + item.size() + 2 < kLineWidth;
    if (!first && value.is_array() && child.is_number() && fits_on_line) {
      text += ' ';
    } else {
      line_start = text.size() + 1;
      Append(text, "\n", inner);
    }
    text += item;
  }
  Append(text, "\n", indent, value.is_array() ? "]" : "}");
  return text;
}

std::string Preview(Json value, size_t length) {
  std::string text;
  AppendLine(value, length, text);
  return Shortened(text, length);
}

void AppendKeyToPath(std::string& path, std::string_view key) {
  const bool plain = !key.empty() && std::all_of(key.begin(), key.end(), [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '$';
  });
  if (plain) {
    Append(path, path.empty() ? "" : ".", key);
  } else {
    Append(path, "[", JsonQuote(Shortened(key, 200)), "]");
  }
}

}  // namespace podsim
