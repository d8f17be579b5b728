// Building and taking apart text. Debian 12's absl::string_view is not std::string_view, so
// Abseil's string functions are reached through these.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace podsim {

inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

template <typename Piece>
decltype(auto) AsPiece(const Piece& piece) {
  if constexpr (std::is_same_v<Piece, std::string_view>) {
    return ToAbsl(piece);
  } else {
    return (piece);
  }
}

template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(AsPiece(pieces)...);
}

template <typename... Pieces>
void Append(std::string& text, const Pieces&... pieces) {
  absl::StrAppend(&text, AsPiece(pieces)...);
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
