#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

// Also checks that the result passes, and needs no further update.
std::string Updated(const std::string& name, const std::string& text) {
  const TemporaryFolder folder;
  const std::string file = folder.Write(name, text);
  EXPECT_EQ(Podsim({"run", "--update", file, file}).status, 0);
  std::string updated = ReadFile(file);
  EXPECT_THAT(Podsim({"run", "--update", file}).out, HasSubstr(" 0 failed\n")) << updated;
  return updated;
}

std::string UpdatedExpect(const std::string& expect) {
  const std::string start =
      R"({"topology": "cpu-2", "steps": [{"do": "mesh", "rate": false, "shape": [2], "expect": )";
  const std::string updated = Updated("a.json", Cat(start, expect, "}]}"));
  return updated.substr(start.size(), updated.size() - start.size() - 3);
}

TEST(Update, ChangesOnlyWhatIsWrong) {
  EXPECT_EQ(UpdatedExpect(R"({"device_ids": [{"$lt": 1}, /* why */ 5], "shape": [ 2 ]})"),
            R"({"device_ids": [{"$lt": 1}, /* why */ 1], "shape": [ 2 ]})");
  EXPECT_EQ(UpdatedExpect(R"({"shape": [{"$gt": 0, "$lt": 2}]})"), R"({"shape": [{"$gt": 0}]})");
  EXPECT_EQ(UpdatedExpect(R"({"shape": [{"$lt": 2}, 3], "device_ids": [0]})"),
            R"({"shape": [2], "device_ids": [0, 1]})");
}

TEST(Update, KeepsTheCommentsOfWhatItReplaces) {
  EXPECT_EQ(UpdatedExpect(R"({"error": /* once */ {"code": "/*"}})"),
            R"(/* once */ {"shape": [2], "device_ids": [0, 1]})");
  EXPECT_THAT(UpdatedExpect("{\n \"shape\": [2, // stays\n [7 // too\n ]]\n}"),
              AllOf(HasSubstr("// stays"), HasSubstr("// too"), Not(HasSubstr("7"))));
}

TEST(Update, AddsExpectInTheStyleOfTheFile) {
  EXPECT_EQ(
      Updated(
          "a.json",
          "\xef\xbb\xbf{\"steps\": [{\r\n\t\"do\": \"mesh\",\r\n\t\"shape\": [2] // two\r\n}]}"),
      "\xef\xbb\xbf{\"steps\": [{\r\n\t\"do\": \"mesh\",\r\n\t\"shape\": [2], // "
      "two\r\n\t\"expect\": "
      "{\"error\": {\"code\": \"INVALID_ARGUMENT\", \"reason\": \"invalid_mesh\"}}\r\n}]}");
  const std::string line = R"({"steps": [{"do": "mesh", "rate": false, "shape": [1]}]})";
  const std::string filled =
      R"({"steps": [{"do": "mesh", "rate": false, "shape": [1], "expect": {"shape": [1], "device_ids": [0]}}]})";
  EXPECT_EQ(Updated("a.jsonl", Cat(line, "\n\n", line)), Cat(filled, "\n\n", filled));
}

}  // namespace
}  // namespace podsim
