#include "podsim/sim/formats/graph_file.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/placement/placer.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

// One length-delimited field of the wire format, under 128 bytes.
std::string WireField(int number, const std::string& contents) {
  return std::string{static_cast<char>((number << 3) | 2), static_cast<char>(contents.size())} +
         contents;
}

std::string TwoNodes() {
  return WireField(1, WireField(1, "a") + WireField(2, "NoOp") + WireField(4, "/gpu:0")) +
         WireField(1, WireField(1, "b") + WireField(2, "NoOp") + WireField(3, "^a"));
}

std::string Complaint(const std::string& name, const std::string& contents) {
  const TemporaryFolder folder;
  return ComplaintOf([&] { LoadGraph(folder.Write(name, contents)); });
}

TEST(GraphFile, NamesADtypeOfALaterTensorFlowByItsNumber) {
  const std::string attr = WireField(1, "dtype") + WireField(2, {6 << 3, 31});
  const TemporaryFolder folder;
  const Graph graph = LoadGraph(folder.Write(
      "a.pb", WireField(1, WireField(1, "a") + WireField(2, "Placeholder") + WireField(5, attr))));
  EXPECT_THAT(Outcome(PlaceGraph(graph, Topology::Preset("cpu-1"))), HasSubstr("DataType 31"));
}

TEST(GraphFile, ReadsTextWithFunctionsColocationsAndConstants) {
  const Graph graph = LoadGraph(PODSIM_ROOT "/scenarios/placement/while_loop.pbtxt");
  EXPECT_EQ(graph.functions().at(0).body.at(0).op, "AddV2");
  EXPECT_EQ(graph.label(graph.colocate_with(*graph.Find("switch")).at(0)), "merge");
  const auto* limit =
      graph.attr(*graph.Find("limit"), "value")->get<std::shared_ptr<const TensorLiteral>>();
  EXPECT_THAT((*limit)->Materialize()->ToDoubles(), ElementsAre(10));
}

TEST(GraphFile, ReadsBinaryGraphsAndSavedModels) {
  const TemporaryFolder folder;
  EXPECT_EQ(LoadGraph(folder.Write("G.PB", TwoNodes())).device(0).ToString(), "/gpu:0");
  folder.Write("saved_model.pb", WireField(2, WireField(2, TwoNodes())));
  EXPECT_EQ(LoadGraph(folder.path()).name(1), "b");
}

TEST(GraphFile, NamesThePlaceOfDamage) {
  EXPECT_THAT(Complaint("g.pb", TwoNodes().substr(0, 25)), HasSubstr("record 2, at byte 19 of 25"));
  EXPECT_THAT(Complaint("g.pbtxt", "node {\n name: 'a'\n"),
              AllOf(HasSubstr("g.pbtxt:3:"), HasSubstr("cut off")));
  EXPECT_THAT(Complaint("g.pbtxt", "node {\n devise: 'a' }"),
              AllOf(HasSubstr(":2:"), HasSubstr("devise")));
  EXPECT_THAT(Complaint("g.pb", ""), HasSubstr("no nodes"));
}

TEST(GraphFile, SkipsFieldsThatItDoesNotReadAndAByteOrderMark) {
  EXPECT_EQ(Complaint("g.pbtxt",
                      "\xef\xbb\xbfnode { name: 'a' experimental_type { args { x: 1 } } }\r\n"),
            "no complaint");
}

TEST(GraphFile, RefusesDeepNestingWithoutOverflow) {
  std::string text = "versions {";
  for (int i = 0; i < 200000; ++i) text += "a {";
  EXPECT_THAT(Complaint("g.pbtxt", text), HasSubstr("too deep"));
}

}  // namespace
}  // namespace podsim
