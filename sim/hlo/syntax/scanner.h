#pragma once

#include <cstdint>
#include <string_view>

#include "podsim/sim/base/support/text_cursor.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// The tokens of HLO text.
class HloScanner : public TextCursor {
 public:
  using TextCursor::TextCursor;

  // A name or a keyword, less any percent sign.
  std::string_view Word();
  bool TakeWord(std::string_view word);
  int64_t Integer();
  // With commas between, up to and with `close`.
  Shape IntegersUntil(std::string_view close);
  HloType Type(int depth = 0);

 private:
  HloArray Array();
  void Layout(HloArray& array);
  void LayoutDetail(HloArray& array);
};

}  // namespace podsim
