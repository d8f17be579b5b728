// Building and taking apart text. Debian 12's absl::string_view is not std::string_view, so
// Abseil's string functions are reached through these.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/strings/string_view.h"

namespace podsim {

inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

// Text or a number, on its way into a longer text. Thousands of messages are built from pieces, so
// all the work is done out of line: inlined, it would be much of the time of a build.
class TextPiece {
 public:
  // NOLINTBEGIN(google-explicit-constructor): an argument becomes a piece.
  TextPiece(const char* text) : kind_(Kind::kCString), text_(text) {}
  TextPiece(std::string_view text) : kind_(Kind::kText), text_(text.data()), bits_(text.size()) {}
  TextPiece(const std::string& text) : TextPiece(std::string_view(text)) {}
  // Where that is a type of its own.
  template <std::same_as<absl::string_view> View>
  TextPiece(View text) : TextPiece(ToStd(text)) {}
  template <std::integral Integer>
  TextPiece(Integer number)
      : kind_(std::is_signed_v<Integer> ? Kind::kSigned : Kind::kUnsigned),
        bits_(static_cast<uint64_t>(number)) {
    static_assert(!std::is_same_v<Integer, char>, "a char would be written as its number");
  }
  // With six digits, as %g.
  TextPiece(double number) : kind_(Kind::kDouble), bits_(std::bit_cast<uint64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  // A number is written into `digits`.
  using Digits = std::array<char, 32>;
  std::string_view Spell(Digits& digits) const;

 private:
  enum class Kind : uint8_t { kCString, kText, kSigned, kUnsigned, kDouble };

  Kind kind_;
  const char* text_ = nullptr;
  // The number, or the length of the text.
  uint64_t bits_ = 0;
};

std::string CatPieces(std::initializer_list<TextPiece> pieces);
// No piece may be a part of `text`.
void AppendPieces(std::string& text, std::initializer_list<TextPiece> pieces);

template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return CatPieces({pieces...});
}

template <typename... Pieces>
void Append(std::string& text, const Pieces&... pieces) {
  AppendPieces(text, {pieces...});
}

template <typename Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    Append(text, first ? std::string_view() : separator, item);
    first = false;
  }
  return text;
}

// "[1, 2, 3]"
template <typename Range>
std::string Bracketed(const Range& items) {
  return Cat("[", Join(items), "]");
}

// Empty text has no pieces; otherwise empty pieces are kept.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string_view Trim(std::string_view text);
std::string_view WithoutByteOrderMark(std::string_view text);
// Turns each CR that ends a line by itself into an LF. A CRLF stays.
std::string WithLineFeeds(std::string text);
std::string Lower(std::string_view text);
bool EqualsIgnoringCase(std::string_view a, std::string_view b);
// Removes `prefix` from the front of `text`, if it is there.
bool Consume(std::string_view& text, std::string_view prefix);
// Removes the leading digits. Empty, with `text` unchanged, if there are none or they overflow.
std::optional<int64_t> ConsumeDigits(std::string_view& text);
std::optional<int64_t> ParseInt(std::string_view text);

// The user's text in single quotes, with its middle cut if it is long.
std::string Quoted(std::string_view text);
// Writes the characters that a terminal would obey as JSON does, such as \u001b. Line ends and tabs
// stay, and so JSON keeps its meaning.
std::string EscapeControls(std::string_view text);
// `text`, cut to about `length` bytes between characters.
std::string Shortened(std::string_view text, size_t length);
// "1 node", "2 nodes"
std::string Counted(int64_t count, std::string_view singular, std::string_view plural = {});
// "a, b, c and 7 more"
std::string ListSome(const std::vector<std::string>& items, size_t most = 6);
// "0-3, 8, 10-11", in the order given.
std::string Ranges(const std::vector<int>& numbers, size_t most = 12);

// " Did you mean 'x'?" if one of `known` is a plausible misspelling of `word`, and else nothing.
std::string DidYouMean(std::string_view word, const std::vector<std::string_view>& known);
// "unknown <what> 'x'. Did you mean 'y'? Known: ..."
std::string Unknown(std::string_view what, std::string_view word,
                    const std::vector<std::string_view>& known);

}  // namespace podsim
