#include "podsim/sim/base/support/text_cursor.h"

#include <cstdint>
#include <string>
#include <vector>

#include "podsim/sim/base/support/text.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

std::vector<int64_t> ReadBytes(TextCursor in) {
  std::vector<int64_t> numbers;
  in.Expect("[");
  in.Items("]", [&] { numbers.push_back(in.Digits("a byte", 255)); });
  in.ExpectEnd();
  return numbers;
}

TEST(TextCursor, PassesOverBlanksAndComments) {
  EXPECT_THAT(ReadBytes(TextCursor("[ 1, /* two */ 2 // more\n]")), ElementsAre(1, 2));
  EXPECT_THAT(ReadBytes(TextCursor("[]")), IsEmpty());
}

TEST(TextCursor, NamesTheLineOnlyInAFile) {
  const std::string file = "a.txt";
  EXPECT_EQ(ComplaintOf([&] { ReadBytes(TextCursor("[1,\n256]", file, 7)); }),
            "a.txt:8: expected a byte, but found '256]'");
  EXPECT_EQ(ComplaintOf([] { ReadBytes(TextCursor("[1,\n256]")); }), "expected a byte at '256]'");
  EXPECT_EQ(ComplaintOf([] { ReadBytes(TextCursor("[1")); }), "expected ',' at the end");
}

TEST(TextCursor, AChunkHoldsWholeStringsAndBrackets) {
  EXPECT_EQ(TextCursor(R"( {a="}\"", b=(1, 2)}, c)").Chunk(), R"({a="}\"", b=(1, 2)})");
}

TEST(Text, OnlyBareCarriageReturnsBecomeLineFeeds) {
  EXPECT_EQ(WithLineFeeds("a\rb\r\nc\r"), "a\nb\r\nc\n");
}

}  // namespace
}  // namespace podsim
