// The tokens that compilers' texts share: HLO, MLIR, shardings and replica groups.
//
//   TextCursor in("[2, 4] /* tiles */");
//   in.Expect("[");
//   in.Items("]", [&] { sizes.push_back(in.Digits()); });
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace podsim {

// A place in a text, where white space and C++'s comments may stand between any two tokens. A copy
// looks ahead. Failures are BadInput.
class TextCursor {
 public:
  // `text` starts on that line of the file, and failures name their line. Both must outlive the
  // cursor.
  TextCursor(std::string_view text, const std::string& file, int line)
      : rest_(text), file_(&file), line_(line) {}
  // For a short text that is in no file. Failures have no place.
  explicit TextCursor(std::string_view text) : rest_(text) {}

  // The first character of the next token, or 0 at the end.
  char Peek();
  // Whether this character comes next, with no space before it.
  bool Touches(char c) const { return rest_.starts_with(c); }
  bool AtEnd() { return Peek() == 0 && rest_.empty(); }
  // That of the next token.
  int line();

  bool Take(std::string_view token);
  void Expect(std::string_view token);
  void ExpectEnd();

  // The characters that pass the test, from just where the cursor stands.
  template <typename Test>
  std::string_view TakeWhile(const Test& test) {
    return Advance(std::find_if_not(rest_.begin(), rest_.end(), test) - rest_.begin());
  }

  // A number with no sign, up to `most`. `what` names it if something else comes next.
  int64_t Digits(std::string_view what = "a number", int64_t most = INT64_MAX);

  // Up to a space, a comma or a closing bracket that is in no string and no brackets.
  std::string_view Chunk();

  // Calls `read_item` for each item of a list with commas, and takes the `close` after them.
  template <typename ReadItem>
  void Items(std::string_view close, const ReadItem& read_item) {
    if (Take(close)) return;
    read_item();
    while (!Take(close)) {
      Expect(",");
      read_item();
    }
  }

  [[noreturn]] void Fail(std::string_view problem) const;
  [[noreturn]] void FailExpecting(std::string_view what);

 protected:
  std::string_view Advance(size_t count);

  std::string_view rest_;
  // Null for a text that is in no file.
  const std::string* file_ = nullptr;
  int line_ = 0;
};

}  // namespace podsim
