// `auto` on machines that have a model of their collective library.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/survey.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/collective.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/runtime/collectives/library_choice.h"
#include "podsim/sim/runtime/collectives/library_schedules.h"
#include "podsim/sim/runtime/collectives/link_loads.h"
#include "podsim/sim/runtime/collectives/pipeline.h"
#include "podsim/sim/runtime/collectives/switched_loads.h"
#include "podsim/sim/runtime/simulation/simulation.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

Topology DrawGpuMachine() {
  const std::vector<std::string> presets = {"dgx-1", "dgx-a100", "dgx-h100", "gb200-nvl72"};
  return Topology::FromJson(Cat(R"({"preset": ")", presets[Draw(0, 3)], R"(", "hosts": )",
                                Draw(1, 5), R"(, "hosts_per_leaf": 2, "oversubscription": )",
                                Draw(1, 3), "}"));
}

absl::StatusOr<CollectiveResult> RunOn(const Topology& machine, const CollectiveRequest& request,
                                       bool fast_paths = true) {
  Cluster cluster(machine, FakeDevices(), {.fast_paths = fast_paths});
  return RunCollective(cluster, request);
}

TEST(Library, MovesTheSameValuesAsAPlainRing) {
  CheckProperty([] {
    const Topology machine = DrawGpuMachine();
    const int count = machine.id_limit();
    const std::vector ops = {CollectiveOp::kAllReduce, CollectiveOp::kAllReduce,
                             CollectiveOp::kAllGather, CollectiveOp::kReduceScatter,
                             CollectiveOp::kAllToAll,  CollectiveOp::kBroadcast};
    CollectiveRequest request{.spec = {.op = ops[Draw(0, 5)]}};
    const int size = count >> Draw(0, 2);
    const std::vector<int> order = Draw(0, 1) == 0 ? machine.ids() : DrawPermutation(count);
    for (int first = 0; first < count; first += size)
      request.groups.emplace_back(order.begin() + first, order.begin() + first + size);
    const int64_t length = int64_t{size} * Draw(1, 5);
    for (int id = 0; id < count; ++id)
      request.inputs.push_back(*Tensor::Random(DType::kS32, {length}, id));
    const CollectiveResult fast = RunOn(machine, request).value();
    Require(fast.time == RunOn(machine, request, /*fast_paths=*/false)->time, fast.algorithm);
    request.spec.algorithm = Algorithm::kRing;
    Require(fast.outputs == RunOn(machine, request)->outputs, fast.algorithm);
  });
}

// The fit works on the closed form, so the two must not drift apart.
TEST(Library, SimulationAgreesWithTheClosedForm) {
  for (const int hosts : {1, 2, 3, 8, 21}) {
    const Topology machine =
        Topology::FromJson(Cat(R"({"preset": "dgx-h100", "hosts": )", hosts, "}"));
    for (const CollectiveOp op :
         {CollectiveOp::kAllReduce, CollectiveOp::kAllGather, CollectiveOp::kAllToAll}) {
      Simulation simulation(machine, {});
      const std::vector<Demand> demands =
          LibraryDemands({.op = op}, machine.numbered(), simulation.engine).value();
      for (const int64_t bytes : {int64_t{1} << 10, int64_t{1} << 22, int64_t{1} << 33}) {
        double picos = 1e300;
        for (const Demand& demand : demands)
          picos = std::min(picos,
                           FastestEstimate(demand, *machine.spec().collectives, bytes).total_picos);
        EXPECT_NEAR(static_cast<double>(
                        RunOn(machine, {.spec = {.op = op}, .bytes = bytes})->time.count()) /
                        picos,
                    1, 0.02)
            << hosts << " " << NameOf(op) << " " << bytes;
      }
    }
  }
}

// The loads of an all-to-all are worked out hub by hub, and must be those of its single transfers.
TEST(Library, AnAllToAllHasTheLoadsOfItsPairs) {
  CheckProperty([] {
    const int hosts = Draw(1, 6);
    const Topology machine = Topology::FromJson(
        Cat(R"({"preset": "dgx-a100", "network": "fat_tree", "hosts_per_leaf": 2, "hosts": )",
            hosts, R"(, "oversubscription": )", Draw(1, 8), "}"));
    std::vector<int> members = DrawPermutation(machine.id_limit());
    members.resize(Draw(2, machine.id_limit()));
    for (int& member : members) member = *machine.IndexOfId(member);
    Simulation simulation(machine, {});
    LinkLoads by_hubs(simulation.engine);
    Require(AddSwitchedAllToAll(members, 1000, simulation.engine, by_hubs).ok());
    LinkLoads by_pairs(simulation.engine);
    for (const int from : members) {
      for (const int to : members) by_pairs.AddTransfer(from, to, 1000);
    }
    Require(by_hubs.ToPipeline({}).bulk->loads == by_pairs.ToPipeline({}).bulk->loads);
    Require(by_hubs.latency() == by_pairs.latency());
  });
}

TEST(Library, NoHostHasTwoChildrenInBothTrees) {
  for (int hosts = 2; hosts < 12; ++hosts) {
    std::vector<Domain> domains;
    for (int host = 0; host < hosts; ++host) domains.push_back({{{host}}});
    std::vector<int> children(hosts);
    const Schedule trees = MakeDoubleTrees(domains).value();
    for (const auto& stage : trees.stages) {
      for (const TransferPattern& pattern : stage()) {
        for (const Edge& edge : pattern.edges) children[edge.to] += edge.reduces ? 1 : 0;
      }
    }
    EXPECT_THAT(children, ::testing::Each(::testing::Le(hosts % 2 == 0 ? 2 : 3))) << hosts;
  }
}

TEST(Survey, GivesBisectionAndDiameter) {
  const auto survey = [](const char* json) {
    const Survey found = SurveyNetwork(Topology::FromJson(json));
    return std::pair(found.bisection_bandwidth / 1e9, found.diameter.value_or(-1));
  };
  EXPECT_EQ(survey(R"({"preset": "torus", "dims": [8, 4]})"), std::pair(2 * 4 * 100.0, 4 + 2));
  EXPECT_EQ(survey(R"("dgx-1")"), std::pair(6 * 25.0, 2));
  EXPECT_EQ(
      survey(R"({"preset": "dgx-h100", "hosts": 4, "hosts_per_leaf": 2, "oversubscription": 4})")
          .first,
      2 * 8 * 50.0 / 4);
}

}  // namespace
}  // namespace podsim
