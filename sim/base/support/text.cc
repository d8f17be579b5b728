#include "podsim/sim/base/support/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace podsim {
namespace {

// Insertions, deletions, changes and swaps of neighbours cost one each. Row i holds the distances
// from the first i characters of `a` to each prefix of `b`, and needs only the two rows before it.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, change});
      const bool is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (is_swap) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row[b.size()];
}

// In UTF-8, every byte of a character but its first starts with the bits 10.
bool ContinuesCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

size_t StartOfCharacter(std::string_view text, size_t offset) {
  while (offset > 0 && ContinuesCharacter(text[offset])) --offset;
  return offset;
}

// The offset of the first byte from `offset` on that is not printable ASCII, or the text's size.
// All output passes through this, so it tests whole blocks, without a branch, which is vectorised.
size_t SkipPrintableAscii(std::string_view text, size_t offset) {
  constexpr size_t kBlock = 32;
  const auto is_other = [](char c) { return static_cast<uint8_t>(c - ' ') > '~' - ' '; };
  for (; offset + kBlock <= text.size(); offset += kBlock) {
    uint8_t has_other = 0;
    for (size_t i = 0; i < kBlock; ++i)
      has_other |= static_cast<uint8_t>(is_other(text[offset + i]));
    if (has_other != 0) break;
  }
  while (offset < text.size() && !is_other(text[offset])) ++offset;
  return offset;
}

}  // namespace

std::string_view TextPiece::Spell(Digits& digits) const {
  char* const first = digits.data();
  char* const last = first + digits.size();
  constexpr int kSignificantDigits = 6;
  switch (kind_) {
    case Kind::kCString:
      return text_;
    case Kind::kText:
      return {text_, bits_};
    case Kind::kSigned:
      return {first, std::to_chars(first, last, static_cast<int64_t>(bits_)).ptr};
    case Kind::kUnsigned:
      return {first, std::to_chars(first, last, bits_).ptr};
    case Kind::kDouble:
      break;
  }
  const auto number = std::bit_cast<double>(bits_);
  // The sign of a NaN differs between machines.
  if (std::isnan(number)) return "nan";
  return {first,
          std::to_chars(first, last, number, std::chars_format::general, kSignificantDigits).ptr};
}

std::string CatPieces(std::initializer_list<TextPiece> pieces) {
  std::string text;
  AppendPieces(text, pieces);
  return text;
}

void AppendPieces(std::string& text, std::initializer_list<TextPiece> pieces) {
  // Short pieces are gathered here, so that a name or a line takes one allocation.
  constexpr size_t kGatheredBytes = 256;
  std::array<char, kGatheredBytes> gathered;
  size_t size = 0;
  TextPiece::Digits digits;
  for (const TextPiece& piece : pieces) {
    const std::string_view spelling = piece.Spell(digits);
    if (spelling.size() <= kGatheredBytes - size) {
      size += spelling.copy(gathered.data() + size, spelling.size());
      continue;
    }
    text.append(gathered.data(), size).append(spelling);
    size = 0;
  }
  text.append(gathered.data(), size);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  if (text.empty()) return pieces;
  for (const absl::string_view piece : absl::StrSplit(ToAbsl(text), separator)) {
    pieces.push_back(ToStd(piece));
  }
  return pieces;
}

std::string_view Trim(std::string_view text) {
  return ToStd(absl::StripAsciiWhitespace(ToAbsl(text)));
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  return ToStd(absl::StripPrefix(ToAbsl(text), "\xef\xbb\xbf"));
}

std::string WithLineFeeds(std::string text) {
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

std::string Lower(std::string_view text) { return absl::AsciiStrToLower(ToAbsl(text)); }

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase(ToAbsl(a), ToAbsl(b));
}

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<int64_t> ConsumeDigits(std::string_view& text) {
  if (text.empty() || text[0] == '-') return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

std::optional<int64_t> ParseInt(std::string_view text) {
  const bool negative = Consume(text, "-");
  const std::optional<int64_t> number = ConsumeDigits(text);
  if (!number || !text.empty()) return std::nullopt;
  return negative ? -*number : *number;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kKeptAtEachEnd = 120;
  if (text.size() <= 2 * kKeptAtEachEnd) return Cat("'", text, "'");
  return Cat("'", Shortened(text, kKeptAtEachEnd),
             text.substr(StartOfCharacter(text, text.size() - kKeptAtEachEnd)), "'");
}

std::string EscapeControls(std::string_view text) {
  // Controls are those of ASCII and Latin-1, the separators of lines, and the marks that reorder
  // text. None takes more than three bytes of UTF-8.
  const auto is_control = [](uint32_t code) {
    const bool is_c0 = code < ' ' && code != '\n' && code != '\t';
    const bool is_delete_or_c1 = code >= 0x7f && code <= 0x9f;
    const bool is_direction_mark = code == 0x61c || code == 0x200e || code == 0x200f;
    const bool is_separator_or_override = code >= 0x2028 && code <= 0x202e;
    const bool is_isolate = code >= 0x2066 && code <= 0x2069;
    return is_c0 || is_delete_or_c1 || is_direction_mark || is_separator_or_override || is_isolate;
  };
  const auto byte = [&](size_t i) -> uint32_t {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
  };
  const auto continues = [&](size_t i) { return (byte(i) & 0xc0) == 0x80; };
  std::string escaped;
  size_t copied = 0;
  for (size_t i = SkipPrintableAscii(text, 0); i < text.size();
       i = SkipPrintableAscii(text, i + 1)) {
    uint32_t code = byte(i);
    size_t length = 1;
    if ((code & 0xe0) == 0xc0 && continues(i + 1)) {
      code = ((code & 0x1f) << 6) | (byte(i + 1) & 0x3f);
      length = 2;
    } else if ((code & 0xf0) == 0xe0 && continues(i + 1) && continues(i + 2)) {
      code = ((code & 0x0f) << 12) | ((byte(i + 1) & 0x3f) << 6) | (byte(i + 2) & 0x3f);
      length = 3;
    } else if (code >= 0x80) {
      continue;
    }
    if (!is_control(code)) continue;
    Append(escaped, text.substr(copied, i - copied), "\\u",
           absl::StrCat(absl::Hex(code, absl::kZeroPad4)));
    copied = i + length;
  }
  return escaped.append(text.substr(copied));
}

std::string Shortened(std::string_view text, size_t length) {
  if (text.size() <= length) return std::string(text);
  return Cat(text.substr(0, StartOfCharacter(text, length)), "...");
}

std::string Counted(int64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return Cat("1 ", singular);
  return plural.empty() ? Cat(count, " ", singular, "s") : Cat(count, " ", plural);
}

std::string ListSome(const std::vector<std::string>& items, size_t most) {
  if (items.empty()) return "none";
  const size_t shown = items.size() <= most + 1 ? items.size() : most;
  std::string text;
  for (size_t i = 0; i < shown; ++i) {
    const char* separator = i + 1 == items.size() ? " and " : ", ";
    Append(text, i == 0 ? "" : separator, items[i]);
  }
  if (shown < items.size()) Append(text, " and ", items.size() - shown, " more");
  return text;
}

std::string Ranges(const std::vector<int>& numbers, size_t most) {
  std::vector<std::string> runs;
  for (size_t first = 0; first < numbers.size();) {
    if (runs.size() == most) return Cat(Join(runs), " and ", numbers.size() - first, " more");
    size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] - 1 == numbers[last]) ++last;
    runs.push_back(last == first ? Cat(numbers[first]) : Cat(numbers[first], "-", numbers[last]));
    first = last + 1;
  }
  return Join(runs);
}

std::string DidYouMean(std::string_view word, const std::vector<std::string_view>& known) {
  constexpr size_t kLongestWord = 200;
  if (word.empty() || word.size() > kLongestWord) return "";
  const std::string typed = Lower(word);
  // One slip is allowed, and one more for every three characters.
  size_t best_distance = (typed.size() / 3) + 2;
  std::string_view best;
  for (const std::string_view candidate : known) {
    if (candidate.size() > kLongestWord) continue;
    const std::string lower = Lower(candidate);
    size_t distance = EditDistance(typed, lower);
    // Such as "soft" for "soft_placement".
    const bool is_abbreviation = typed.size() >= 3 && lower.starts_with(typed);
    if (is_abbreviation) distance = std::min<size_t>(distance, 2);
    if (distance < best_distance && distance < typed.size()) {
      best_distance = distance;
      best = candidate;
    }
  }
  return best.empty() ? "" : Cat(" Did you mean ", Quoted(best), "?");
}

std::string Unknown(std::string_view what, std::string_view word,
                    const std::vector<std::string_view>& known) {
  const std::string suggestion = DidYouMean(word, known);
  const std::string head = Cat("unknown ", what, " ", Quoted(word), ".");
  if (!suggestion.empty()) return head + suggestion;
  return Cat(head, " Known: ", ListSome({known.begin(), known.end()}, 30), ".");
}

}  // namespace podsim
