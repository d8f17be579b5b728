#include "podsim/sim/sharding/sharding.h"

#include "podsim/sim/base/internal/arithmetic.h"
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

}  // namespace
}  // namespace podsim
