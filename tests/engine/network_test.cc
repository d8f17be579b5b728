#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/core/engine.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

class Stopwatch final : public FlowListener {
 public:
  explicit Stopwatch(const std::string& topology)
      : engine(Topology::FromJson(topology), /*seed=*/0, /*trace_limit=*/std::nullopt) {}

  void Start(int from, int to, int64_t bytes) {
    engine.network().Start(from, to, bytes, this, ends.size());
    ends.push_back(-1);
  }
  // In nanoseconds; -1 for a flow that failed.
  std::vector<int64_t> Run() {
    while (engine.Step()) {
    }
    return ends;
  }
  std::vector<int> NodesBetween(int from, int to) {
    Route route;
    std::vector<int> nodes;
    if (!engine.network().router().Find(from, to, route)) return nodes;
    for (const int channel : route) nodes.push_back(TargetOf(engine.topology(), channel));
    return nodes;
  }

  Engine engine;
  std::vector<int64_t> ends;

 private:
  void FlowEnded(uint64_t tag) override { ends[tag] = ToNanoseconds(Duration(engine.now())); }
  void FlowFailed(uint64_t /*tag*/, int /*from*/, int /*to*/) override {}
};

// A byte a nanosecond.
std::string Torus(const std::string& dims) {
  return Cat(R"({"preset": "torus", "dims": [)", dims,
             R"(], "bandwidth": "1GB/s", "latency": 10})");
}

TEST(Network, AFlowWaitsItsLatencyAndThenShares) {
  Stopwatch flows(Torus("9"));
  flows.Start(0, 2, 1000);
  flows.Start(1, 2, 110);
  flows.Start(2, 1, 100);
  EXPECT_THAT(flows.Run(), ElementsAre(1120, 220, 110));
}

// The rule at its plainest: every rate is worked out afresh at each event.
std::vector<double> ReferenceEnds(const std::vector<Route>& routes, std::vector<double> left) {
  std::vector<double> ends(routes.size(), -1);
  for (double now = 0; std::count(ends.begin(), ends.end(), -1) > 0;) {
    std::vector<double> rates(routes.size());
    std::map<int, double> used;
    double step = 1e18;
    for (double level = 0; level < 2;) {
      std::map<int, int> open;
      for (size_t i = 0; i < routes.size(); ++i) {
        const double start = 10.0 * static_cast<double>(routes[i].size());
        if (now < start - 1e-9) step = std::min(step, start - now);
        for (const int channel : routes[i])
          open[channel] += now >= start - 1e-9 && ends[i] < 0 && rates[i] == 0 ? 1 : 0;
      }
      level = 2;
      int tightest = -1;
      for (const auto& [channel, count] : open) {
        if (count == 0 || (1 - used[channel]) / count >= level) continue;
        level = (1 - used[channel]) / count;
        tightest = channel;
      }
      for (size_t i = 0; i < routes.size(); ++i) {
        const bool drains =
            now >= (10.0 * static_cast<double>(routes[i].size())) - 1e-9 && ends[i] < 0;
        if (!drains || rates[i] > 0 ||
            std::count(routes[i].begin(), routes[i].end(), tightest) == 0)
          continue;
        rates[i] = level;
        for (const int channel : routes[i]) used[channel] += level;
        step = std::min(step, left[i] / level);
      }
    }
    now += step;
    for (size_t i = 0; i < routes.size(); ++i) {
      left[i] -= rates[i] * step;
      if (rates[i] > 0 && left[i] < 1e-6) ends[i] = now;
    }
  }
  return ends;
}

TEST(Network, AgreesWithAPlainMaxMinSolver) {
  CheckProperty([] {
    Stopwatch flows(Torus("4, 3"));
    std::vector<Route> routes(Draw(1, 25));
    std::vector<double> sizes;
    for (Route& route : routes) {
      const int from = Draw(0, 11);
      const int to = (from + Draw(1, 11)) % 12;
      flows.engine.network().router().Find(from, to, route);
      flows.Start(from, to, static_cast<int64_t>(sizes.emplace_back(Draw(1, 400))));
    }
    const std::vector<double> wanted = ReferenceEnds(routes, sizes);
    const std::vector<int64_t> ends = flows.Run();
    for (size_t i = 0; i < ends.size(); ++i) {
      Require(std::abs(static_cast<double>(ends[i]) - wanted[i]) < 0.6,
              Cat(ends[i], " against ", wanted[i]));
    }
  });
}

TEST(Network, PostponesOnlyTheFlowsOfOneListener) {
  Stopwatch flows(Torus("4"));
  const Stopwatch other(Torus("4"));
  flows.Start(0, 1, 100);
  flows.engine.network().Postpone(&other, 7'000'000);
  flows.engine.network().Postpone(&flows, 1'000'000);
  EXPECT_THAT(flows.Run(), ElementsAre(1110));
}

TEST(Router, WalksNoLatticeTowardsAnotherSliceOrAHost) {
  const Topology slices = Topology::FromJson(R"({"preset": "tpu-v5e-16", "slices": 2})");
  const TorusRoutes lattice(slices);
  for (const int far : {*slices.IndexOfId(21), slices.Match(*DeviceName::Parse("CPU:0"))[0]}) {
    Route route;
    EXPECT_FALSE(lattice.Find(*slices.IndexOfId(3), far, route));
    EXPECT_THAT(route, IsEmpty());
  }
}

TEST(Router, CorrectsXThenYTheShorterWayAndBreaksTiesAsSimGridDoes) {
  Stopwatch torus(Torus("6, 3"));
  EXPECT_THAT(torus.NodesBetween(0, 17), ElementsAre(5, 17));
  EXPECT_THAT(torus.NodesBetween(4, 1), ElementsAre(5, 0, 1));
  EXPECT_THAT(torus.NodesBetween(3, 0), ElementsAre(2, 1, 0));
}

TEST(Router, TakesTheWidestOfTheShortestAndKeepsToOneWayLinks) {
  Stopwatch machine(R"({"devices": ["GPU:0", "GPU:1"], "switches": ["thin", "wide"], "links": [
      {"from": "GPU:*", "to": "thin", "bandwidth": 1}, {"from": 0, "to": "wide", "bandwidth": 9},
      {"from": "wide", "to": 1, "bandwidth": 9, "one_way": true}]})");
  EXPECT_THAT(machine.NodesBetween(0, 1), ElementsAre(3, 1));
  EXPECT_THAT(machine.NodesBetween(1, 0), ElementsAre(2, 0));
}

TEST(Faults, AFlowGoesRoundACutWithWhatItHasLeft) {
  Stopwatch flows(Torus("4"));
  ASSERT_EQ(Outcome(flows.engine.Inject(Fault::Cut(0, 1).At(std::chrono::nanoseconds(110)))), "ok");
  flows.Start(0, 1, 1000);
  EXPECT_THAT(flows.Run(), ElementsAre(110 + 30 + 900));
}

TEST(Faults, AFlowWaitsOutAPartitionThatEndsAndFailsAtOneThatDoesNot) {
  for (const bool ends : {true, false}) {
    Stopwatch flows(Torus("4"));
    const Fault fault = Fault::Partition({0, 3});
    ASSERT_EQ(Outcome(flows.engine.Inject(ends ? fault.For(std::chrono::nanoseconds(500)) : fault)),
              "ok");
    flows.Start(0, 1, 100);
    flows.Start(0, 3, 100);
    EXPECT_THAT(flows.Run(), ElementsAre(ends ? 610 : -1, 110));
  }
}

TEST(Faults, OneThatEndsLeavesTheOthersInForce) {
  using std::chrono::nanoseconds;
  Stopwatch flows(Torus("4"));
  for (const Fault& fault :
       {Fault::Degrade(0, 1, 5).For(nanoseconds(110)), Fault::Degrade(0, 1, 2)})
    ASSERT_EQ(Outcome(flows.engine.Inject(fault)), "ok");
  flows.Start(0, 1, 1000);
  EXPECT_THAT(flows.Run(), ElementsAre(110 + (2 * 990)));
}

TEST(Faults, ADegradedLinkRecovers) {
  using std::chrono::nanoseconds;
  Stopwatch flows(Torus("4"));
  ASSERT_EQ(Outcome(flows.engine.Inject(
                Fault::Degrade(0, 1, 4).At(nanoseconds(110)).For(nanoseconds(400)))),
            "ok");
  flows.Start(1, 0, 1000);
  EXPECT_THAT(flows.Run(), ElementsAre(1010 + 300));
}

}  // namespace
}  // namespace podsim
