#include "podsim/sim/base/support/text_cursor.h"

#include <algorithm>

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

bool TextCursor::Take(std::string_view token) {
  return Peek() == token[0] && Consume(rest_, token);
}

void TextCursor::Expect(std::string_view token) {
  if (!Take(token)) FailExpecting(Quoted(token));
}

void TextCursor::Fail(std::string_view problem) const {
  throw BadInput({*file_, line_}, std::string(problem));
}

void TextCursor::FailExpecting(std::string_view what) {
  if (AtEnd()) Fail(Cat("the text is cut off: it ends where it needs ", what));
  Fail(Cat("expected ", what, ", but found ",
           Quoted(Shortened(Trim(rest_.substr(0, rest_.find('\n'))), 40))));
}

}  // namespace podsim
