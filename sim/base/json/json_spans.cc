// Finds where values stand in text that the parser has already accepted.
#include <algorithm>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

class Cursor {
 public:
  explicit Cursor(std::string_view text)
      : text_(text), offset_(text.size() - WithoutByteOrderMark(text).size()) {}

  uint32_t offset() const { return static_cast<uint32_t>(offset_); }
  uint32_t line() const { return line_; }
  char Peek() const { return text_[offset_]; }
  void Advance() { ++offset_; }

  // Returns whether anything is left.
  bool SkipBlanks() {
    while (offset_ < text_.size()) {
      const std::string_view rest = text_.substr(offset_);
      size_t skipped = 1;
      if (rest.starts_with("//")) {
        skipped = std::min(rest.find_first_of("\r\n"), rest.size());
      } else if (rest.starts_with("/*")) {
        skipped = rest.find("*/", 2);
        if (skipped == std::string_view::npos) return true;
        skipped += 2;
      } else if (std::string_view(" \t\r\n").find(rest[0]) == std::string_view::npos) {
        return true;
      }
      line_ += static_cast<uint32_t>(std::count(rest.begin(), rest.begin() + skipped, '\n'));
      offset_ += skipped;
    }
    return false;
  }

  void SkipScalar() {
    if (Peek() != '"') {
      offset_ = std::min(text_.find_first_of(",]}/ \t\r\n", offset_ + 1), text_.size());
      return;
    }
    for (++offset_; Peek() != '"'; ++offset_) {
      if (Peek() == '\\') ++offset_;
    }
    ++offset_;
  }

 private:
  std::string_view text_;
  size_t offset_;
  uint32_t line_ = 0;
};

}  // namespace

// Each turn takes a comma, a closing bracket, or the start of a value with any key before it.
// `open` has the containers whose ends are still to come.
std::vector<JsonSpan> ScanJsonSpans(std::string_view text, size_t most) {
  std::vector<JsonSpan> spans;
  std::vector<size_t> open;
  size_t last_ended = 0;
  Cursor cursor(text);
  while (spans.size() < most && cursor.SkipBlanks()) {
    if (cursor.Peek() == ',') {
      spans[last_ended].comma = cursor.offset();
      cursor.Advance();
      continue;
    }
    if (cursor.Peek() == ']' || cursor.Peek() == '}') {
      cursor.Advance();
      last_ended = open.back();
      spans[last_ended].end = cursor.offset();
      open.pop_back();
      continue;
    }
    JsonSpan span{.key_begin = cursor.offset(), .line = cursor.line()};
    const bool has_key = !open.empty() && text[spans[open.back()].begin] == '{';
    if (has_key) {
      cursor.SkipScalar();
      cursor.SkipBlanks();
      cursor.Advance();  // The colon.
      cursor.SkipBlanks();
    }
    span.begin = cursor.offset();
    if (cursor.Peek() == '[' || cursor.Peek() == '{') {
      open.push_back(spans.size());
      cursor.Advance();
    } else {
      cursor.SkipScalar();
      span.end = cursor.offset();
      last_ended = spans.size();
    }
    spans.push_back(span);
  }
  return spans;
}

bool IsBlankJson(std::string_view text) { return !Cursor(text).SkipBlanks(); }

}  // namespace podsim
