#include "podsim/sim/base/support/text_cursor.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {

std::string_view TextCursor::Advance(size_t count) {
  const std::string_view passed = rest_.substr(0, count);
  line_ += static_cast<int>(std::count(passed.begin(), passed.end(), '\n'));
  rest_.remove_prefix(passed.size());
  return passed;
}

char TextCursor::Peek() {
  while (!rest_.empty()) {
    if (absl::ascii_isspace(rest_[0])) {
      Advance(1);
    } else if (rest_.starts_with("/*")) {
      Advance(std::min(rest_.size(), rest_.find("*/", 2)) + 2);
    } else if (rest_.starts_with("//")) {
      Advance(rest_.find('\n'));
    } else {
      return rest_[0];
    }
  }
  return 0;
}

int TextCursor::line() {
  Peek();
  return line_;
}

bool TextCursor::Take(std::string_view token) {
  return Peek() == token[0] && Consume(rest_, token);
}

void TextCursor::Expect(std::string_view token) {
  if (!Take(token)) FailExpecting(Quoted(token));
}

void TextCursor::ExpectEnd() {
  if (!AtEnd()) FailExpecting("the end");
}

int64_t TextCursor::Digits(std::string_view what, int64_t most) {
  Peek();
  std::string_view after = rest_;
  const std::optional<int64_t> number = ConsumeDigits(after);
  if (!number || *number > most) FailExpecting(what);
  rest_ = after;
  return *number;
}

std::string_view TextCursor::Chunk() {
  Peek();
  int64_t depth = 0;
  bool in_string = false;
  size_t length = 0;
  for (; length < rest_.size(); ++length) {
    const char c = rest_[length];
    if (in_string && c == '\\') ++length;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    const bool closes = c == '}' || c == ']' || c == ')';
    if (depth == 0 && (closes || c == ',' || absl::ascii_isspace(c))) break;
    if (closes) --depth;
    if (c == '{' || c == '[' || c == '(') ++depth;
  }
  if (in_string || depth > 0) {
    Fail(Cat("the text is cut off, or a ", in_string ? "string" : "bracket",
             " on this line is never closed"));
  }
  if (length == 0) FailExpecting("a value");
  return Advance(length);
}

void TextCursor::Fail(std::string_view problem) const {
  if (file_ == nullptr) throw BadInput(std::string(problem));
  throw BadInput({*file_, line_}, std::string(problem));
}

void TextCursor::FailExpecting(std::string_view what) {
  constexpr size_t kShownOfShortText = 24;
  constexpr size_t kShownOfLine = 40;
  const bool is_at_end = AtEnd();
  if (file_ == nullptr) {
    const std::string rest = Quoted(Shortened(Trim(rest_), kShownOfShortText));
    Fail(Cat("expected ", what, " at ", is_at_end ? "the end" : rest));
  }
  if (is_at_end) Fail(Cat("the text is cut off: it ends where it needs ", what));
  const std::string_view rest_of_line = Trim(rest_.substr(0, rest_.find('\n')));
  Fail(Cat("expected ", what, ", but found ", Quoted(Shortened(rest_of_line, kShownOfLine))));
}

}  // namespace podsim
