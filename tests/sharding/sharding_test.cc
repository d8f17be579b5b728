#include "podsim/sim/sharding/sharding.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/tests/sharding/draw_sharding.h"

namespace podsim {
namespace {

TEST(Sharding, ConcatUndoesSplitAndTextParsesBack) {
  CheckProperty([] {
    const int devices = Draw(1, 24);
    const Shape shape = DrawShape();
    const Sharding sharding = DrawSharding(shape.size(), devices);
    const Tensor whole = *Tensor::Iota(Draw(0, 1) == 0 ? DType::kU8 : DType::kF64, shape);
    const Tiles tiles = sharding.TilesOf(shape, devices).value();
    Require(ConcatTiles(shape, tiles, SplitTensor(whole, tiles).value()).value() == whole);
    Require(Sharding::Parse(sharding.ToString())->TilesOf(shape, devices).value() == tiles,
            sharding.ToString());
  });
}

TEST(Sharding, ConcatRefusesCopiesThatDiffer) {
  const Tiles tiles = *Sharding().TilesOf({1}, 2);
  EXPECT_THAT(Outcome(ConcatTiles({1}, tiles,
                                  {*Tensor::Of<float>({1}, {1}), *Tensor::Of<float>({1}, {2})})),
              HasSubstr("devices 0 and 1 hold the same tile"));
}

TEST(Sharding, IotaTransposesAndPaddingIsLeftOut) {
  const Sharding sharding =
      *Sharding::Parse(R"({ devices=[4] <=[2,2]T(1,0) metadata={op_name="}"} })");
  EXPECT_THAT(sharding.devices(), ElementsAre(0, 2, 1, 3));
  EXPECT_EQ(sharding.TilesOf({5}, 4).value(),
            (Tiles{Tile{{0}, {2}}, Tile{{4}, {1}}, Tile{{2}, {2}}, Tile{{5}, {0}}}));
}

TEST(Sharding, RefusesByName) {
  EXPECT_THAT(Outcome(Sharding::Parse("{devices=[2]0,0}")), HasSubstr("device 0 twice"));
  EXPECT_THAT(Outcome(Sharding::Parse("{devices=[2]0,1")), HasSubstr("expected '}' at the end"));
  EXPECT_THAT(Outcome(Sharding::Parse("{devices=[9]<=[99999,99999]}")), HasSubstr("limit"));
  EXPECT_THAT(Outcome(Sharding::Parse("{manual}")), HasSubstr("unsupported"));
  EXPECT_THAT(Outcome(Sharding::Parse("{devices=[2]0,1}")->TilesOf({8}, 4)), HasSubstr("2 of 4"));
  EXPECT_THAT(Outcome(Sharding::Named({{"data"}, {2}}, {{"dta"}})),
              HasSubstr("Did you mean 'data'?"));
}

TEST(DeviceGroups, ComeFromTextOrAMesh) {
  const DeviceGroups columns = {{0, 2}, {1, 3}};
  EXPECT_EQ(*ParseDeviceGroups("{{0,2},{1,3}}"), columns);
  EXPECT_EQ(*ParseDeviceGroups("[2,2]<=[2,2]T(1,0)"), columns);
  EXPECT_EQ((*DeviceMesh{{"x", "y"}, {2, 2}}.GroupsAlong({"x"})), columns);
}

TEST(Sharding, ReadsShardy) {
  const auto text = [](const std::string& shardy) {
    const absl::StatusOr<Sharding> sharding = Sharding::Parse(shardy);
    return sharding.ok() ? sharding->ToString() : Outcome(sharding);
  };
  const std::string mesh = R"(sdy.mesh @other = <["a"=8]> sdy.mesh @m = <["a"=2, "b"=4]> )";
  EXPECT_EQ(text(mesh + R"(#sdy.sharding<@m, [{"b"}, {"a", ?}p1]>)"),
            "{devices=[4,2]0,4,1,5,2,6,3,7}");
  EXPECT_EQ(text(mesh + R"(#sdy.sharding<@m, [{"a"}, {?}], replicated={"b"}>)"),
            "{devices=[2,1,4]<=[8] last_tile_dim_replicate}");
  EXPECT_EQ(text(mesh + R"(#sdy.sharding_per_value<[<@m, [{"b":(2)2, "a"}, {"b":(1)2}]>]>)"),
            "{devices=[4,2]0,2,4,6,1,3,5,7}");
  EXPECT_EQ(text(R"(#sdy.sharding<mesh<["x"=2], device_ids=[1, 0]>, [{"x"}]>)"),
            "{devices=[2]1,0}");
  EXPECT_EQ(text("#sdy.sharding<mesh<[], device_ids=[3]>, []>"), "{maximal device=3}");
  EXPECT_THAT(text(R"(#sdy.sharding<@m, [{"a"}]>)"), HasSubstr("the mesh @m is not there"));
  EXPECT_THAT(text(mesh + R"(#sdy.sharding<@m, [{"a"}], replicated={"a"}>)"),
              HasSubstr("used twice"));
  EXPECT_THAT(text(mesh + R"(#sdy.sharding<@m, [{"b":(1)3}]>)"), HasSubstr("do not divide"));
  EXPECT_EQ(FailuresOf(R"({"topology": "cpu-2", "steps": [{"do": "shard", "shape": [3], "sharding":
      {"mesh": {"axes": ["x"], "shape": [2]}, "spec": "#sdy.sharding<@mesh, [{\"x\"}]>"},
      "expect": {"tiles": [{"shape": [2]}, {"shape": [1]}]}}]})"),
            "");
}

}  // namespace
}  // namespace podsim
