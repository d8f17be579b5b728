#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

TEST(Quantity, KnowsBinaryDecimalAndBitUnits) {
  EXPECT_EQ(*ParseQuantity("16GiB"), 16.0 * (1 << 30));
  EXPECT_EQ(*ParseQuantity("1.5us"), 1500);
  EXPECT_EQ(*ParseQuantity("100GB/s"), 100e9);
  EXPECT_EQ(*ParseQuantity("400Gb/s"), 50e9);
  EXPECT_FALSE(ParseQuantity("3ms", QuantityKind::kBytes).ok());
  EXPECT_FALSE(ParseQuantity("-1us").ok());
}

TEST(Json, ReadsWhatEditorsSave) {
  const auto document =
      JsonDocument::Parse("\xef\xbb\xbf// note\r\n{\t\"a\": /* b */ [1,\r\n 2]}\r\n");
  EXPECT_EQ(FormatJsonLine(document->root()), R"({"a": [1, 2]})");
  EXPECT_EQ(document->root()["a"].At(1)->Locate().line, 3);
}

TEST(Json, NamesTheCauseAndPlaceOfDamage) {
  EXPECT_THAT(ComplaintOf("{\n\"steps\": [1,]}"),
              AllOf(HasSubstr("test.json:2:"), HasSubstr("comma")));
  EXPECT_THAT(ComplaintOf(R"({"steps": [)"), HasSubstr("cut off"));
  EXPECT_THAT(ComplaintOf(std::string("{\0}\0", 4)), HasSubstr("UTF-16"));
  EXPECT_THAT(ComplaintOf(std::string(100000, '[')), HasSubstr("limit of 200"));
}

TEST(Fields, RefuseUnknownRepeatedMissingAndMistypedKeys) {
  EXPECT_THAT(ComplaintOf(R"({"steps": [{"do": "place", "soft_placment": true}]})"),
              AllOf(HasSubstr("steps[0]"), HasSubstr("Did you mean 'soft_placement'?")));
  EXPECT_THAT(ComplaintOf(R"({"steps": [{"do": "devices"}], "seed": 1, "seed": 2})"),
              HasSubstr("twice"));
  EXPECT_THAT(ComplaintOf(R"({"steps": [{"do": "mesh"}]})"), HasSubstr("'shape' is missing"));
  EXPECT_THAT(ComplaintOf(R"({"steps": [{"do": "mesh", "shape": "4"}]})"),
              HasSubstr("expected a list"));
  EXPECT_THAT(ComplaintOf(R"({"new_key": 1, "format": 2})"), HasSubstr("has format 2"));
}

}  // namespace
}  // namespace podsim
