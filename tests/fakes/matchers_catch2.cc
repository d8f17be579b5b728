#include "podsim/fakes/catch2/catch2.h"

namespace podsim {
namespace {

// NOLINTBEGIN(bugprone-chained-comparison): Catch2's macros take comparisons apart that way.

TEST_CASE("a matcher explains itself to Catch2") {
  const Matcher<Tensor> matcher = HoldsValues({1, 3});
  CHECK_FALSE(matcher.match(Tensor::Of<float>({2}, {1, 2})));
  CHECK(matcher.toString() == "holds {1, 3}, but element 1 is 2, which is -1 from 3");
}

TEST_CASE("REQUIRE works in a host's function") {
  FakeCluster cluster(R"({"preset": "switch", "count": 3})");
  const absl::Status outcome = cluster.Run([](Host& host) {
    REQUIRE_THAT(host.store().Barrier("all"), Succeeds());
    REQUIRE(host.devices()[0]->spec().id == host.index());
  });
  CHECK_THAT(outcome, Succeeds());
}

TEST_CASE("a REQUIRE that fails in a host fails its case, and the others unwind", "[!shouldfail]") {
  FakeCluster cluster(R"({"preset": "switch", "count": 3})");
  cluster
      .Run([](Host& host) {
        REQUIRE(host.index() != 2);
        return host.store().Barrier("all");
      })
      .IgnoreError();
}

// NOLINTEND(bugprone-chained-comparison)

}  // namespace
}  // namespace podsim
