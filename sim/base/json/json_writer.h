// Streams compact JSON into a string:
//
//   JsonWriter out;
//   out.BeginObject().Member("ids", std::vector{1, 2}).EndObject();
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "podsim/sim/base/json/json.h"

namespace podsim {

class JsonWriter {
 public:
  JsonWriter& BeginObject() { return Open('{'); }
  JsonWriter& EndObject() { return Close('}'); }
  JsonWriter& BeginArray() { return Open('['); }
  JsonWriter& EndArray() { return Close(']'); }
  JsonWriter& Key(std::string_view key);
  // `json` is a whole value, already written.
  JsonWriter& Raw(std::string_view json);
  JsonWriter& Null() { return Raw("null"); }

  JsonWriter& Value(std::string_view text);
  JsonWriter& Value(const char* text) { return Value(std::string_view(text)); }
  JsonWriter& Value(const std::string& text) { return Value(std::string_view(text)); }
  // The shortest text that reads back; "nan", "inf" and "-inf" are strings.
  JsonWriter& Value(double number);
  JsonWriter& Value(float number);
  JsonWriter& Value(Json value);

  template <std::integral Integer>
  JsonWriter& Value(Integer number) {
    if constexpr (std::is_same_v<Integer, bool>) {
      return Raw(number ? "true" : "false");
    } else if constexpr (std::is_signed_v<Integer>) {
      return Signed(number);
    } else {
      return Unsigned(number);
    }
  }

  template <typename T>
  JsonWriter& Value(const std::optional<T>& value) {
    return value ? Value(*value) : Null();
  }

  template <typename Range>
    requires requires(const Range& range) { range.begin(); }
  JsonWriter& Value(const Range& range) {
    BeginArray();
    for (const auto& element : range) Value(element);
    return EndArray();
  }

  template <typename T>
  JsonWriter& Member(std::string_view key, const T& value) {
    return Key(key).Value(value);
  }

  void Reserve(size_t more_bytes) { text_.reserve(text_.size() + more_bytes); }
  std::string Take() { return std::move(text_); }

 private:
  JsonWriter& Open(char bracket);
  JsonWriter& Close(char bracket);
  JsonWriter& Signed(int64_t number);
  JsonWriter& Unsigned(uint64_t number);
  void Separate();

  std::string text_;
  bool after_value_ = false;
};

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string JsonQuote(std::string_view text);

// On one line, with a space after each comma and colon.
std::string FormatJsonLine(Json value);
// Broken into lines where it would pass 100 columns. Lines after the first start with `indent`;
// `column` is where the first starts.
std::string FormatJson(Json value, std::string_view indent = "", size_t column = 0);
// The start of the value, for a message.
std::string Preview(Json value, size_t length = 80);

// Extends a path such as `steps[0]` with `.key`, or with `["key"]` if the key is no plain word.
void AppendKeyToPath(std::string& path, std::string_view key);

}  // namespace podsim
