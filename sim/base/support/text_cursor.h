#pragma once

#include <string>
#include <string_view>

namespace podsim {

// A place in a compiler's text, where white space and C++'s comments may stand between any two
// tokens. Failures are BadInput, with the line.
class TextCursor {
 public:
  // `text` starts on that line of the file. Both must outlive the cursor.
  TextCursor(std::string_view text, const std::string& file, int line)
      : rest_(text), file_(&file), line_(line) {}

  // The first character of the next token, or 0 at the end.
  char Peek();
  bool AtEnd() { return Peek() == 0 && rest_.empty(); }
  bool Take(std::string_view token);
  void Expect(std::string_view token);

  int line() { return Peek(), line_; }
  [[noreturn]] void Fail(std::string_view problem) const;
  [[noreturn]] void FailExpecting(std::string_view what);

 protected:
  std::string_view Advance(size_t count);

  std::string_view rest_;
  const std::string* file_;
  int line_;
};

}  // namespace podsim
