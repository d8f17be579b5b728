#include <utility>

#include "podsim/sim/sharding/device_mesh.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

TEST(XlaNamedSharding, HasTheTilesOfTheOlderForm) {
  for (const auto& [named, older] :
       {std::pair{"{mesh['a'=2,'b'=4], [{'b'}, {}]}",
                  "{devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}"},
        {"{mesh['a'=2,'b'=4] [{'1', ?}, {'0'}]}", "{devices=[4,2]<=[2,4]T(1,0)}"},
        {"{mesh['a'=8], [{'a':(2)4}, {'a':(1)2}]}", "{devices=[4,2]<=[2,4]T(1,0)}"},
        {"{mesh['a'=8], device_ids=([2,4]T(1,0)), [{'a'}, {}]}", "{devices=[8,1]0,4,1,5,2,6,3,7}"},
        {"{mesh['a'=4,'b'=2], device_ids=(7,6,5,4,3,2,1,0), [{}, {'a'}], replicated={'b'}, "
         "metadata={{op_name=\"}\"}}}",
         "{devices=[1,4,2]7,6,5,4,3,2,1,0 last_tile_dim_replicate}"},
        {"{mesh['a'=8], replicated}", "{replicated}"},
        {"{mesh[], replicated}", "{replicated}"},
        {"{maximal_mesh[device_id=3]}", "{maximal device=3}"},
        {"{single_device[device_id=3]}", "{maximal device=3}"}}) {
    const absl::StatusOr<Sharding> sharding = Sharding::Parse(named);
    ASSERT_EQ(Outcome(sharding), "ok");
    EXPECT_EQ(sharding->TilesOf({9, 6}, 8).value(),
              Sharding::Parse(older)->TilesOf({9, 6}, 8).value())
        << named;
  }
}

TEST(XlaNamedSharding, RefusesWhatHasNoTilesOrIsMalformed) {
  for (const char* text :
       {"{mesh['a'=2], manual}", "{mesh['a'=2], unreduced}", "{mesh['a'=2], [{}], manual={'a'}}",
        "{mesh['a'=2], [{}], unreduced=max{'a'}}"}) {
    EXPECT_THAT(Outcome(Sharding::Parse(text)), HasSubstr("unsupported")) << text;
  }
  for (const char* text :
       {"{mesh['a'=2], [{'b'}]}", "{mesh['a'=2], [{'a'}, {'a'}]}", "{mesh['a'=4], [{'a':(1)3}]}",
        "{mesh['a'=2], [{'a'}], replicated={'a'}}", "{mesh['a'=2], device_ids=(0), [{'a'}]}",
        "{mesh['a'=2], [{'a'}]", "{mesh['a'=2], [{'a'}], other={}}"}) {
    EXPECT_THAT(Outcome(Sharding::Parse(text)), HasSubstr("invalid_sharding")) << text;
  }
}

TEST(XlaNamedGroups, TakeAxesByNamePositionOrPart) {
  const DeviceGroups strided = {{0, 2}, {1, 3}};
  for (const char* text :
       {"mesh['a'=2,'b'=2] {'a'}", "mesh['a'=2,'b'=2] {'0'}", "mesh['a'=4] {'a':(1)2}",
        "mesh['a'=2,'b'=2], device_ids=(0,2,1,3) {'b'}"}) {
    EXPECT_EQ(ParseDeviceGroups(text).value(), strided) << text;
  }
  EXPECT_EQ(ParseDeviceGroups("maximal_mesh[device_id=3] {}").value(), DeviceGroups{{3}});
}

}  // namespace
}  // namespace podsim
