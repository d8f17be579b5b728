#pragma once

#include <ostream>
#include <streambuf>

#include "podsim/sim/base/support/text.h"

namespace podsim {

// Passes text on to another stream with its control characters escaped, so that no name in a user's
// file can command a terminal.
class PrintableStream final : private std::streambuf, public std::ostream {
 public:
  explicit PrintableStream(std::ostream& target) : std::ostream(this), target_(target) {}

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    target_ << EscapeControls({text, static_cast<size_t>(size)});
    return target_ ? size : 0;
  }

  int overflow(int character) override {
    if (character == EOF) return 0;
    const auto byte = static_cast<char>(character);
    return xsputn(&byte, 1) == 1 ? character : EOF;
  }

  int sync() override { return target_.flush() ? 0 : -1; }

  std::ostream& target_;
};

}  // namespace podsim
