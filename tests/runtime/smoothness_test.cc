// A collective's time has no cliffs, and no fault shortens it.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/fault.h"
#include "podsim/sim/runtime/cluster.h"
#include "podsim/sim/runtime/collective.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/runtime/draw_machine.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

absl::StatusOr<double> PicosOf(const Topology& machine, const CollectiveRequest& request,
                               const std::vector<Fault>& faults = {}, bool fast_paths = true) {
  Cluster cluster(machine, FakeDevices(), {.fast_paths = fast_paths});
  for (const Fault& fault : faults) {
    if (absl::Status status = cluster.Inject(fault); !status.ok()) return status;
  }
  const absl::StatusOr<CollectiveResult> result = RunCollective(cluster, request);
  if (!result.ok()) return result.status();
  return static_cast<double>(result->time.count());
}

Topology GpuHosts(int preset, int hosts) {
  const std::vector<std::string> presets = {"dgx-1", "dgx-a100", "dgx-h100", "gb200-nvl72"};
  return Topology::FromJson(Cat(R"({"preset": ")", presets[preset], R"(", "hosts": )", hosts, "}"));
}

Topology DrawAnyMachine() {
  if (Draw(0, 1) == 0) return DrawMachine();
  const int preset = Draw(0, 3);
  return GpuHosts(preset, Draw(1, 3));
}

CollectiveOp DrawCommonOp() {
  const std::vector ops = {CollectiveOp::kAllReduce, CollectiveOp::kAllGather,
                           CollectiveOp::kReduceScatter, CollectiveOp::kAllToAll,
                           CollectiveOp::kBroadcast};
  return ops[Draw(0, 4)];
}

// On bare links, the change to a ring may add 6%.
TEST(Smoothness, TimeRisesWithSizeAndNoFaster) {
  CheckProperty(
      [] {
        const Topology machine = DrawAnyMachine();
        CollectiveRequest request{.spec = {.op = DrawCommonOp()}, .bytes = 1 << 14};
        double before = PicosOf(machine, request).value();
        while (request.bytes < (1 << 28)) {
          request.bytes += request.bytes / 2;
          const double picos = PicosOf(machine, request).value();
          Require(picos >= before && picos <= 1.5 * 1.06 * before,
                  Cat(machine.spec().name, " ", NameOf(request.spec.op), " ", request.bytes, ": ",
                      before, " then ", picos));
          before = picos;
        }
      },
      40);
}

// From 8 hosts on, a host more changes the share of the data that leaves each by under 2%.
TEST(Smoothness, OneMoreHostChangesTheTimeLittle) {
  CheckProperty(
      [] {
        const int preset = Draw(0, 2);
        const int hosts = Draw(0, 1) == 0 ? Draw(8, 40) : 8 << Draw(0, 3);
        const CollectiveRequest request{.spec = {.op = DrawCommonOp()}, .bytes = int64_t{1} << 32};
        const double ratio = PicosOf(GpuHosts(preset, hosts + 1), request).value() /
                             PicosOf(GpuHosts(preset, hosts), request).value();
        Require(ratio > 0.97 && ratio < 1.06,
                Cat(preset, " ", NameOf(request.spec.op), " ", hosts, ": ", ratio));
      },
      25);
}

TEST(Smoothness, OneMoreGpuOfARackChangesTheTimeLittle) {
  const Topology rack = Topology::Preset("gb200-nvl72");
  CheckProperty([&] {
    const int64_t bytes = int64_t{1} << Draw(10, 32);
    CollectiveRequest request{
        .spec = {.op = DrawCommonOp()}, .groups = {rack.ids()}, .bytes = bytes};
    const int count = Draw(8, 71);
    request.groups[0].resize(count + 1);
    const double larger = PicosOf(rack, request).value();
    request.groups[0].resize(count);
    const double ratio = larger / PicosOf(rack, request).value();
    Require(ratio > 0.97 && ratio < (count + 1.0) / count,
            Cat(NameOf(request.spec.op), " ", count, " ", bytes, ": ", ratio));
  });
}

// On a link between devices or to a switch, at a time within the run.
Fault DrawLinkFault(const Topology& machine, double picos) {
  const auto end_named = [&](int node) {
    return node < machine.device_count() ? machine.full_name(node) : machine.NodeName(node);
  };
  const Link& link = machine.links()[Draw(0, static_cast<int>(machine.links().size()) - 1)];
  const auto tenths = [&](int count) {
    return Duration(1 + static_cast<int64_t>(picos * count / 10));
  };
  const int factor = Draw(1, 5);
  Fault fault = factor == 1 || Draw(0, 1) == 0
                    ? Fault::Cut(end_named(link.from), end_named(link.to))
                    : Fault::Degrade(end_named(link.from), end_named(link.to), factor);
  if (Draw(0, 1) == 0) fault = fault.At(tenths(Draw(0, 9)));
  return Draw(0, 2) == 0 ? fault.For(tenths(Draw(1, 9))) : fault;
}

TEST(Smoothness, NoFaultMakesACollectiveFaster) {
  int slowed = 0;
  CheckProperty(
      [&] {
        const Topology machine = DrawAnyMachine();
        if (machine.id_limit() < 2) return;
        CollectiveRequest request{.spec = DrawCollective(machine),
                                  .bytes = int64_t{1} << Draw(8, 28)};
        request.spec.algorithm = Algorithm::kAuto;
        const double healthy = PicosOf(machine, request).value();
        std::vector<Fault> faults;
        for (int left = Draw(1, 3); left > 0; --left)
          faults.push_back(DrawLinkFault(machine, healthy));
        const absl::StatusOr<double> harmed = PicosOf(machine, request, faults);
        if (!harmed.ok()) {
          Require(Outcome(harmed).starts_with("unreachable"), Outcome(harmed));
          return;
        }
        const std::string context =
            Cat(machine.spec().name, " ", NameOf(request.spec.op), " ", request.bytes, " ",
                faults[0].ToString(), ": ", healthy, " then ", *harmed);
        // Each change of a flow's rate rounds its time to a picosecond. On bare links the transfers
        // are independent, and holding one up can spare others some contention.
        const double least = machine.spec().collectives ? healthy - 100 : 0.98 * healthy;
        Require(*harmed >= least, context);
        Require(*harmed == PicosOf(machine, request, faults, /*fast_paths=*/false).value(),
                context);
        slowed += *harmed > 1.01 * healthy ? 1 : 0;
      },
      500);
  EXPECT_GT(slowed, 50);
}

}  // namespace
}  // namespace podsim
