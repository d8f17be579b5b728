// Corners of other people's formats, as their own writers print them.
#include <filesystem>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/graph_file.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

Graph MlirConstant(const std::string& value, const std::string& type, const std::string& location) {
  const TemporaryFolder folder;
  return LoadGraph(folder.Write(
      "a.mlir", Cat("func.func @main() -> ", type, " {\n  %0 = \"tf.Const\"() {value = dense<",
                    value, "> : ", type, "} : () -> ", type, " ", location,
                    "\n  return %0 : ", type, "\n}\n#loc7 = loc(\"aliased\")\n")));
}

std::vector<double> ValuesOfConstant(const std::string& value, const std::string& type) {
  const Graph graph = MlirConstant(value, type, R"(loc("c"))");
  return (*graph.attr(graph.Find("c").value(), "value")
               ->get<std::shared_ptr<const TensorLiteral>>())
      ->Materialize()
      ->ToDoubles();
}

TEST(MlirText, HexadecimalGivesBits) {
  EXPECT_THAT(ValuesOfConstant("[0xFF800000, 1.5]", "tensor<2xf32>"), ElementsAre(-INFINITY, 1.5));
  EXPECT_THAT(ValuesOfConstant("0x7F80", "tensor<2xbf16>"), ElementsAre(INFINITY, INFINITY));
  EXPECT_THAT(ValuesOfConstant(R"("0x0100000000010000")", "tensor<2xi32>"), ElementsAre(1, 256));
  EXPECT_THAT(ComplaintOf([] { ValuesOfConstant(R"("0x010")", "tensor<i32>"); }),
              HasSubstr("no s32 constant"));
}

TEST(MlirText, IntegersKeepEveryBitOrAreRefused) {
  const Graph graph = MlirConstant("9223372036854775809", "tensor<ui64>", R"(loc("c"))");
  EXPECT_EQ((*graph.attr(0, "value")->get<std::shared_ptr<const TensorLiteral>>())->Materialize(),
            Tensor::Of<uint64_t>({}, {9223372036854775809U}));
  EXPECT_THAT(ValuesOfConstant("[255, -1]", "tensor<2xi8>"), ElementsAre(-1, -1));
  EXPECT_THAT(ComplaintOf([] { ValuesOfConstant("300", "tensor<i8>"); }),
              HasSubstr("'300' is no s8"));
  EXPECT_THAT(ComplaintOf([] { ValuesOfConstant("1.5", "tensor<i32>"); }),
              HasSubstr("'1.5' is no s32"));
}

TEST(MlirText, AModuleNeedsARegion) {
  const TemporaryFolder folder;
  EXPECT_THAT(
      ComplaintOf([&] { LoadGraph(folder.Write("a.mlir", R"("builtin.module"() : () -> ())")); }),
      HasSubstr("a.mlir:1"));
}

TEST(MlirText, NamesComeThroughAliasesAndFusedLocations) {
  EXPECT_TRUE(MlirConstant("1", "tensor<i32>", "loc(#loc7)").Find("aliased"));
  EXPECT_TRUE(MlirConstant("1", "tensor<i32>", R"(loc(fused["Const:", "inner"]))").Find("inner"));
}

TEST(NcclXml, AChipToChipLinkTakesThePlaceOfPcie) {
  const TemporaryFolder folder;
  const Topology machine =
      LoadTopology(folder.Write("a.xml", R"(<system version="1"><cpu numaid="0">
      <pci busid="0009:01:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="1">
      <gpu dev="0" sm="90" rank="0"><c2c bw="44712" count="10"/></gpu></pci></cpu></system>)"));
  EXPECT_THAT(machine.links(), ::testing::Contains(::testing::Field(&Link::bandwidth, 447.12e9)));
}

TEST(ShardingText, UnreducedIsUnsupportedAndNotMalformed) {
  for (const char* text : {"{unreduced}", "{devices=[2,2]<=[4] last_tile_dims={unreduced}}"})
    EXPECT_EQ(ReasonOf(Sharding::Parse(text).status()), Reason::kUnsupported) << text;
}

class SavedModelFolder : public ::testing::Test {
 protected:
  SavedModelFolder() {
    std::filesystem::copy(PODSIM_ROOT "/tests/formats/saved_model", folder.path(),
                          std::filesystem::copy_options::recursive);
  }

  size_t CountVariables() const {
    const Graph graph = LoadGraph(folder.path());
    return graph.extras.load_variables(graph).size();
  }

  TemporaryFolder folder;
};

TEST_F(SavedModelFolder, IsReadFromItsBinaryFileFirst) {
  folder.Write("saved_model.pbtxt", "stale");
  EXPECT_GT(CountVariables(), 1);
}

TEST_F(SavedModelFolder, DamageToItsCheckpointIsNamed) {
  for (const char* name :
       {"variables/variables.index", "variables/variables.data-00000-of-00001"}) {
    const std::string whole = ReadFile(Cat(folder.path(), "/", name));
    std::string flipped = whole;
    flipped[9] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, 20)}) {
      folder.Write(name, damaged);
      EXPECT_THAT(ComplaintOf([&] { CountVariables(); }), HasSubstr(name));
    }
    folder.Write(name, whole);
  }
}

TEST(Messages, NameTheRealCause) {
  const TemporaryFolder folder;
  EXPECT_THAT(
      ComplaintOf([&] { LoadGraph(folder.Write("a.pbtxt", R"(node { name: "a" op: 7 })")); }),
      Not(HasSubstr("cut off")));
  EXPECT_THAT(
      ComplaintOf([&] { LoadGraph(folder.Write("a.pbtxt", "# a\rnode { name: \"a\" }\r")); }),
      HasSubstr("carriage return"));
  EXPECT_THAT(ComplaintOf(R"({"steps": [NaN]})"), HasSubstr(R"(at "NaN")"));
  EXPECT_THAT(
      FailuresOf(
          R"({"graph": [{"name": "a", "op": "NoOp", "device": "/job:learner/cpu:0"}], "steps": [{"do": "place"}]})"),
      HasSubstr("No host is /job:learner. There are /job:localhost"));
}

Graph MlirText(const std::string& text) {
  const TemporaryFolder folder;
  return LoadGraph(folder.Write("a.mlir", text));
}

TEST(MlirText, ACallOfADeclarationIsAStandIn) {
  const std::string main = R"(
    func.func @start(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = func.call @ext(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %y : tensor<2xf32>
    })";
  for (const char* declaration :
       {"func.func private @ext(tensor<2xf32> {a.b}) -> tensor<2xf32> attributes {c}",
        R"("func.func"() ({}) {sym_name = "ext", sym_visibility = "private"} : () -> ())"}) {
    const Graph graph = MlirText(declaration + main);
    EXPECT_EQ(graph.op(graph.Find("y").value()), "ext");
    EXPECT_TRUE(graph.FindFunction("ext")->is_opaque);
  }
  EXPECT_THAT(ComplaintOf([] {
                MlirText(R"(func.func private @ext()
                  func.func @main() {
                    "tf.PartitionedCall"() {f = @ext} : () -> ()
                    return
                  })");
              }),
              HasSubstr("a.mlir:3: 'tf.PartitionedCall' needs the body of 'ext'"));
}

TEST(MlirText, AliasesStandForTypesAttributesAndLocations) {
  const Graph graph = MlirText(R"(
    !half = f16
    !t = tensor<2x!half>
    !variable = !tf_type.resource<!t>
    #gpu = "/device:GPU:1"
    #map = affine_map<(d0) -> (d0)>
    func.func @main(%v: tensor<!variable>) -> !t {
      %0 = "tf.ReadVariableOp"(%v) {device = #gpu} : (tensor<!variable>) -> !t loc(#again)
      return %0 : !t
    }
    #place = loc("read")
    #again = loc(#place)
    {-# dialect_resources: {} #-})");
  EXPECT_EQ(graph.device(graph.Find("read").value()).ToString(), "/device:GPU:1");
  const NodeAttrs variable(graph, graph.Find("v").value());
  EXPECT_EQ(variable.Text("dtype"), "f16");
  EXPECT_EQ(variable.Integers("shape"), Shape{2});
  EXPECT_THAT(ComplaintOf([] { MlirText("// note\r\rfunc.func private @f(!t)"); }),
              HasSubstr("a.mlir:3: no earlier line defines the type !t"));
}

TEST(MlirText, AliasesThatDoubleHaveALimit) {
  std::string text = "#a0 = 1\n";
  for (int i = 0; i < 60; ++i) Append(text, "#a", i + 1, " = [#a", i, ", #a", i, "]\n");
  EXPECT_THAT(ComplaintOf([&] { MlirText(text); }), HasSubstr("more values than the limit"));
}

}  // namespace
}  // namespace podsim
