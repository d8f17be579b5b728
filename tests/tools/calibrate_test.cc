#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/timing_file.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/support.h"
#include "podsim/tools/cli/commands.h"

namespace podsim {
namespace {

constexpr const char* kSlowMachine =
    R"({"preset": "dgx-h100", "hosts": 2, "collectives": {"network_efficiency": 0.4, "launch_overhead": "30us"}})";

// As nccl-tests would print it, with times from the simulation.
std::string LogOf(const Topology& machine, CollectiveOp op, const std::string& title) {
  TimingSeries series{machine, op, machine.ids()};
  for (int64_t bytes = 1024; bytes <= (1 << 30); bytes *= 4)
    series.rows.push_back({bytes, Duration(1)});
  const std::vector<Duration> times = SimulateTimings(series).value();
  std::string log = title + "\n# nThread 1 nGpus 1 minBytes 8\n";
  for (const int id : series.group)
    Append(log, "#  Rank ", id, " Group  0 Pid 77 on node", id / 8,
           " device  0 [0x18] NVIDIA H100 80GB HBM3\n");
  log +=
      "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n";
  const bool sums = op == CollectiveOp::kAllReduce;
  for (size_t i = 0; i < times.size(); ++i) {
    const double micros = static_cast<double>(times[i].count()) / 1e6;
    const double rate = static_cast<double>(series.rows[i].bytes) / micros / 1e3;
    const std::string cells =
        absl::StrFormat(" %.2f %.2f %.2f N/A", micros, rate, rate * (sums ? 2 : 1) * 15 / 16);
    Append(log, series.rows[i].bytes, " 1 float ", sums ? "sum" : "none", " -1", cells, cells,
           "\nnode0:1:1 [0] NCCL INFO comm 0x1 rank 0\n");
  }
  return log;
}

TEST(Calibrate, PointsOutASlowMachineAndFitsIt) {
  const TemporaryFolder folder;
  const Topology slow = Topology::FromJson(kSlowMachine);
  const std::string log = folder.Write(
      "run.log",
      LogOf(slow, CollectiveOp::kAllReduce, "") +
          LogOf(slow, CollectiveOp::kAllGather, "$ mpirun ./build/all_gather_perf -b 8"));
  const ProgramRun compared = Podsim({"calibrate", log, "--no-fit", "--max-error", "10"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_THAT(compared.out, AllOf(HasSubstr("all_reduce of 16"), HasSubstr("all_gather of 16"),
                                  HasSubstr("times slower than the model")));

  const std::string file = folder.path() + "/fitted.json";
  EXPECT_EQ(Podsim({"calibrate", log, "--out", file, "--max-error", "2", "--svg",
                    folder.path() + "/plot.svg"})
                .status,
            0);
  EXPECT_THAT(ReadFile(folder.path() + "/plot.svg"), HasSubstr("dgx-h100, 16 devices"));
  const Topology fitted = LoadTopology(file);
  EXPECT_TRUE(fitted.IsCalibrated());
  EXPECT_NEAR(fitted.spec().collectives->network_efficiency, 0.4, 0.01);
  EXPECT_EQ(Podsim({"calibrate", log, "--topology", file, "--no-fit", "--max-error", "2"}).status,
            0);
}

TEST(Calibrate, ReadsOldColumnsAndJsonLines) {
  const TemporaryFolder folder;
  const TimingFile old = LoadTimings(
      folder.Write("a.log",
                   "# size count type redop time algbw busbw error time algbw busbw error\r\n"
                   "0 0 float 1.5 0.00 0.00 N/A 1.5 0.00 0.00 N/A\r\n2000000 1 float 1000 2.00 "
                   "1.75 N/A 900 2.22 1.94 N/A\r\n"),
      {.topology = "dgx-1", .op = CollectiveOp::kAllToAll});
  ASSERT_EQ(old.series.at(0).rows.size(), 1);
  EXPECT_EQ(old.series[0].rows[0].time, std::chrono::milliseconds(1));

  const TimingFile lines = LoadTimings(folder.Write(
      "b.jsonl",
      R"({"op": "all_gather", "topology": "dgx-1", "devices": 4, "bytes": "1MiB", "time": "40us"}
      {"op": "all_gather", "topology": "dgx-1", "devices": 4, "bytes": "2MiB", "time_us": 60}
      {"collective": "all_reduce", "topology": "dgx-1", "rows": [[8, 10.5]]}
      {"collective": "all_reduce", "rows": [[8, 10.5]]})"));
  ASSERT_EQ(lines.series.size(), 2);
  EXPECT_EQ(lines.series[0].rows.size(), 2);
  EXPECT_EQ(lines.series[1].group.size(), 8);
  EXPECT_THAT(lines.notes, ElementsAre(HasSubstr("b.jsonl:4: passed over")));
}

TEST(Calibrate, FitsGroupsAtOnceAndPairsOnTpus) {
  const TemporaryFolder folder;
  // Four chips send 1 GB each through a NIC of 25 GB/s, at half its rate. ICI has 90 GB/s.
  const std::string lines = folder.Write(
      "a.jsonl",
      R"({"op": "all_reduce", "groups": [[0, 4], [1, 5], [2, 6], [3, 7]], "rows": [[1e9, 320000]]}
      {"op": "collective_permute", "pairs": [[0, 1]], "launcher": "JAX", "rows": [[9e9, 125000]]})");
  const std::string file = folder.path() + "/fitted.json";
  const ProgramRun run = Podsim({"calibrate", lines, "--out", file, "--max-error", "1",
                                 "--topology", R"({"preset": "tpu-v5p-8", "slices": 2})"});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, AllOf(HasSubstr("all_reduce of 2, 4 at once"),
                             HasSubstr("collective_permute of 2 (JAX)")));
  const Topology fitted = LoadTopology(file);
  const CollectiveModel& model = *fitted.spec().collectives;
  EXPECT_TRUE(model.has_one_protocol());
  EXPECT_NEAR(model.network_efficiency, 0.5, 0.01);
  EXPECT_NEAR(model.point_to_point->efficiency, 0.8, 0.01);
  EXPECT_TRUE(IsCalibrated(fitted, {}, {{0, 4}, {1, 5}}));
  EXPECT_FALSE(IsCalibrated(fitted, {}, {{0, 1}}));

  const auto complaint = [&](const std::string& keys) {
    const std::string line = Cat(R"({"topology": "dgx-1", "rows": [[1, 1]], )", keys, "}");
    return Podsim({"calibrate", "--no-fit", folder.Write("b.jsonl", line)}).err;
  };
  EXPECT_THAT(complaint(R"("op": "collective_permute")"), HasSubstr("'pairs'"));
  EXPECT_THAT(complaint(R"("op": "all_reduce", "devices": 2, "groups": "[2,4]<=[8]")"),
              HasSubstr("the first group has 4"));
  EXPECT_THAT(complaint(R"("op": "all_reduce", "groups": [[0, 1], [2, 99]])"), HasSubstr("99"));
}

TEST(Calibrate, AsksForWhatALogDoesNotSay) {
  const TemporaryFolder folder;
  const std::string gather = LogOf(Topology::FromJson(kSlowMachine), CollectiveOp::kAllGather, "");
  EXPECT_THAT(Podsim({"calibrate", folder.Write("run.log", gather)}).err, HasSubstr("--op"));
  // A sum whose bus bandwidth equals its algorithm's is no reduce-scatter.
  EXPECT_THAT(Podsim({"calibrate", "--topology", "dgx-1",
                      folder.Write("run.log",
                                   "2000000 1 float sum -1 1000 2.00 2.00 0 1000 2.00 2.00 0\n")})
                  .err,
              HasSubstr("--op"));
  // Between two ranks a sum to a root has an all-reduce's bandwidths.
  const auto sum_to = [&](const char* root) {
    const std::string log = Cat("# Rank 0 Pid 7 on a device 0 [0x07] Tesla V100\n",
                                "# Rank 1 Pid 7 on a device 1 [0x08] Tesla V100\n",
                                "2000000 1 float sum ", root, " 100 20.0 20.0 0 100 20.0 20.0 0\n");
    return Podsim({"calibrate", "--topology", "dgx-1", "--no-fit", folder.Write("run.log", log)});
  };
  EXPECT_THAT(sum_to("-1").out, HasSubstr("all_reduce of 2"));
  EXPECT_THAT(sum_to("0").err, HasSubstr("does not say which collective"));
  EXPECT_THAT(
      Podsim({"calibrate", folder.Write("all_gather.log",
                                        absl::StrReplaceAll(gather, {{"H100 80GB HBM3", "L4"}}))})
          .err,
      HasSubstr("--topology"));
  EXPECT_THAT(
      Podsim({"calibrate",
              folder.Write(
                  "a.jsonl",
                  R"({"op": "broadcast", "topology": "dgx-1", "devices": 9, "rows": [[1, 1]]})")})
          .err,
      HasSubstr("a.jsonl:1: the timings are of 9 devices"));
}

TEST(TopologyCommand, DrawsNamesAsText) {
  const TemporaryFolder folder;
  const std::string file = folder.path() + "/a.svg";
  for (const char* preset : {"dgx-1", "tpu-v3-8"}) {
    ASSERT_EQ(
        Podsim({"topology", Cat(R"({"name": "<a&b>", "preset": ")", preset, "\"}"), "--svg", file})
            .status,
        0);
    EXPECT_THAT(ReadFile(file),
                AllOf(HasSubstr("&lt;a&amp;b&gt;"), HasSubstr("PU:7"), Not(HasSubstr("<a&"))));
  }
}

}  // namespace
}  // namespace podsim
