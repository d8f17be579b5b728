#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "podsim/sim/hlo/internal/syntax.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// The tokens of HLO text. White space and comments may stand between any two. Failures are
// BadInput, with the line.
class HloScanner {
 public:
  // `text` starts on that line of the file.
  HloScanner(std::string_view text, const std::string& file, int line)
      : rest_(text), file_(&file), line_(line) {}

  // The first character of the next token, or 0 at the end.
  char Peek();
  bool AtEnd() { return Peek() == 0 && rest_.empty(); }
  // Whether this character comes next, with no space before it.
  bool Touches(char c) const { return rest_.starts_with(c); }
  bool Take(std::string_view token);
  void Expect(std::string_view token);
  // A name or a keyword, less any percent sign.
  std::string_view Word();
  bool TakeWord(std::string_view word);
  int64_t Integer();
  // With commas between, up to and with `close`.
  Shape IntegersUntil(std::string_view close);
  // Up to a space, a comma or a closing bracket that is in no string and no brackets.
  std::string_view Chunk();
  HloType Type(int depth = 0);

  int line() { return Peek(), line_; }
  [[noreturn]] void Fail(std::string_view problem) const;
  [[noreturn]] void FailExpecting(std::string_view what);

 private:
  std::string_view Advance(size_t count);
  HloArray Array();
  void Layout(HloArray& array);

  std::string_view rest_;
  const std::string* file_;
  int line_;
};

}  // namespace podsim
