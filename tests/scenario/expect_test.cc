#include "podsim/sim/scenario/checking/expect.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

TEST(Expect, FollowsTheFormat) {
  const std::vector<std::tuple<std::string, std::string, bool>> cases = {
      {R"({"a": 1})", R"({"a": 1, "b": 2})", true},
      {R"({"c": null})", R"({"a": 1})", false},
      {"[1]", "[1, 2]", false},
      {"9007199254740993", "9007199254740992", false},
      {"18446744073709551615", "-1", false},
      {"1000000.0", "1000009", true},
      {"1000000.0", "1000011", false},
      {R"("nan")", R"("nan")", true},
      {"true", "1", false},
      {R"({"dtype": "float32"})", R"({"dtype": "f32"})", true},
      {R"({"dtype": "float64"})", R"({"dtype": "f32"})", false},
      {R"({"name": "float32"})", R"({"name": "f32"})", false},
      {R"({"$gt": "1us", "$le": 1001})", "1001", true},
      {R"({"$gt": "1us", "$lt": 1001})", "1001", false},
      {R"({"$ge": 0})", R"("nan")", false},
      {R"({"$contains": "PU"})", R"("GPU")", true},
      {R"({"$contains": {"a": 2}})", R"([{"a": 1}, {"a": 2}])", true},
      {R"({"$matches": "^G.U$"})", R"("GPU")", true},
      {R"({"$matches": "(a*)*b"})", Cat("\"", std::string(300, 'a'), "\""), false},
      {R"({"$unordered": [{"$gt": 0}, 1]})", "[1, 2]", true},
      {R"({"$unordered": [1, 1, 2]})", "[1, 2, 2]", false},
      {R"({"$unordered": [{"$gt": 1}, {"$gt": 1}]})", "[1, 2]", false},
      {R"({"$all": {"$lt": 3}})", R"({"a": 1, "b": 2})", true},
      {R"({"$all": 1})", "1", false},
  };
  for (const auto& [expected, actual, matches] : cases) {
    EXPECT_EQ(
        Matches(JsonDocument::Parse(expected)->root(), JsonDocument::Parse(actual)->root(), {}),
        matches)
        << expected << " against " << actual;
  }
}

TEST(Expect, AFailureGivesFileLinePathAndBothValues) {
  EXPECT_EQ(FailuresOf("{\"steps\": [{\"do\": \"devices\",\n\"expect\": {\"ids\": [7]}}]}"),
            "test.json:2:20: steps[0] (devices): ids[0]\n  expected: 7\n  actual:   0\n");
}

TEST(Expect, AnErrorFailsUnlessItIsExpected) {
  EXPECT_THAT(FailuresOf(R"({"steps": [{"do": "mesh", "shape": [2], "expect": {}}]})"),
              HasSubstr("is refused"));
  EXPECT_THAT(FailuresOf(R"({"steps": [{"do": "mesh", "shape": [1], "expect": {"error": {}}}]})"),
              HasSubstr("no error"));
}

TEST(Expect, AMisspeltMatcherIsBadInputEvenWhereItIsNotReached) {
  EXPECT_THAT(ComplaintOf(R"({"steps": [{"do": "devices", "expect": {"x": {"$contain": 1}}}]})"),
              HasSubstr("Did you mean '$contains'?"));
}

TEST(From, ReachesIntoEarlierAnswers) {
  EXPECT_EQ(
      FailuresOf(R"({"topology": "gpu-2", "graph": [{"name": "a.b", "op": "NoOp", "device": 1}],
      "steps": [{"do": "place", "name": "p.1"}, {"do": "devices", "name": "all"},
                {"do": "devices", "match": {"$from": "p.1.devices.a.b"},
                 "expect": {"ids": [{"$from": "all.ids[2]"}]}}]})"),
      "");
}

TEST(From, NamesWhatIsMissing) {
  const auto with = [](const char* first) {
    return Cat(R"({"steps": [)", first, R"(, {"do": "mesh", "shape": {"$from": "m.shape"}}]})");
  };
  EXPECT_THAT(ComplaintOf(with(R"({"do": "devices"})")),
              HasSubstr("no earlier step has the name 'm'"));
  EXPECT_THAT(ComplaintOf(with(R"({"do": "devices", "name": "m"})")), HasSubstr("no 'shape'"));
  EXPECT_THAT(AnswerOf(with(R"({"do": "mesh", "name": "m", "shape": [2]})")),
              HasSubstr("earlier_step_refused"));
}

}  // namespace
}  // namespace podsim
