#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/timing_file.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

// An all-reduce among `count` ranks, eight to a host, of which the log shows only `listed`.
std::string LogListing(const std::vector<int>& listed, int count) {
  std::string log = "$ all_reduce_perf\n";
  int next = 0;
  for (const int rank : listed) {
    if (rank != next) log += "...\n";
    Append(log, "# Rank ", rank, " Group 0 Pid 7 on node", rank / 8, " device ", rank % 8,
           " [0x07] NVIDIA H100 80GB HBM3\n");
    next = rank + 1;
  }
  const std::string cells = absl::StrFormat(" 1000 100.00 %.2f 0", 200.0 * (count - 1) / count);
  return Cat(log, "100000000 25000000 float sum -1", cells, cells, "\n");
}

// Two processes of eight GPUs. nccl-tests lists only the first rank of each.
constexpr const char* kNcclJson =
    R"({"version": 1, "args": ["/opt/build/all_gather_perf", "-g", "8"],
  "nccl_version": 22803, "config": {"nthreads": 1, "ngpus": 8, "devices": [
    {"rank": 0, "group": 0, "hostname": "a", "device": 0, "device_info": "NVIDIA B200"},
    {"rank": 8, "group": 0, "hostname": "b", "device": 0, "device_info": "NVIDIA B200"}]},
  "results": [
    {"size": 0, "redop": "none", "root": "    -1", "out_of_place": {"time": 1, "alg_bw": 0, "bus_bw": 0}},
    {"size": 16, "redop": "none", "root": "    -1", "out_of_place": null},
    {"size": 16000000, "redop": "none", "root": "    -1",
     "out_of_place": {"time": 100.0, "alg_bw": 160.0, "bus_bw": 150.0, "nwrong": null},
     "in_place": {"time": 80.0, "alg_bw": 200.0, "bus_bw": 187.5, "nwrong": null}}]})";

TimingFile TimingsOfOutput(const std::string& text, const TimingOptions& options = {}) {
  const TemporaryFolder folder;
  return LoadTimings(folder.Write("output", text), options);
}

MeasuredSeries SeriesOfOutput(const std::string& text, const TimingOptions& options = {}) {
  return TimingsOfOutput(text, options).series.at(0);
}

// Four ranks, dealt in turn to two hosts, with a row for each of `roots`.
std::string LogWithRoots(const char* program, const char* busbw, const std::vector<int>& roots) {
  std::string log = Cat("# Collective test starting: ", program, "\n");
  for (int rank = 0; rank < 4; ++rank) {
    Append(log, "# Rank ", rank, " Pid 7 on node", rank % 2, " device ", rank / 2,
           " [0x07] NVIDIA H100 80GB HBM3\n");
  }
  const std::string cells = Cat(" 1000 100.00 ", busbw, " 0");
  for (const int root : roots)
    Append(log, "100000000 6250000 float none ", root, cells, cells, "\n");
  return log;
}

TEST(NcclOutput, AShortenedListStandsForAllItsRanks) {
  EXPECT_THAT(SeriesOfOutput(LogListing({0, 1, 6, 7}, 8)).group,
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  const MeasuredSeries hosts = SeriesOfOutput(LogListing({0, 1, 30, 31}, 32));
  EXPECT_EQ(hosts.group.size(), 32);
  EXPECT_EQ(hosts.topology.hosts().size(), 4);
}

TEST(NcclOutput, TheBandwidthsCheckTheNumberOfRanks) {
  EXPECT_THAT(ComplaintOf([] { SeriesOfOutput(LogListing({0, 1, 2}, 8)); }),
              HasSubstr("among 8 ranks, but the log lists 3"));
  EXPECT_THAT(ComplaintOf([] { SeriesOfOutput(LogListing({0, 1, 9}, 16)); }),
              HasSubstr("among 16 ranks"));
  EXPECT_THAT(SeriesOfOutput(LogListing({}, 4), {.topology = "dgx-h100"}).group,
              ElementsAre(0, 1, 2, 3));
}

TEST(NcclOutput, JsonGivesTheRanksOfEachProcess) {
  const MeasuredSeries series = SeriesOfOutput(kNcclJson);
  EXPECT_EQ(series.op, CollectiveOp::kAllGather);
  EXPECT_EQ(series.group.size(), 16);
  EXPECT_EQ(series.topology.device(1).kind, "NVIDIA B200");
  ASSERT_EQ(series.rows.size(), 1);
  EXPECT_EQ(series.rows[0].time, std::chrono::microseconds(100));
}

TEST(NcclOutput, JsonOfOtherRunsIsRefusedByName) {
  const auto complaint = [](const char* from, const char* to) {
    return ComplaintOf([&] { SeriesOfOutput(absl::StrReplaceAll(kNcclJson, {{from, to}})); });
  };
  EXPECT_THAT(complaint(R"("time")", R"("cpu_time")"), HasSubstr("CPU's time"));
  EXPECT_THAT(complaint(R"(8, "group": 0)", R"(8, "group": 1)"), HasSubstr("NCCL_TESTS_SPLIT"));
}

TEST(NcclOutput, ReadsTheCollectivesThatHaveARoot) {
  EXPECT_EQ(SeriesOfOutput(LogWithRoots("reduce_perf", "100.00", {0})).op, CollectiveOp::kReduce);
  EXPECT_EQ(SeriesOfOutput(LogWithRoots("scatter_perf", "75.00", {0})).op, CollectiveOp::kScatter);
  const TimingFile gathers = TimingsOfOutput(LogWithRoots("gather_perf", "75.00", {0, 1}));
  ASSERT_EQ(gathers.series.size(), 2);
  EXPECT_EQ(gathers.series[0].op, CollectiveOp::kGather);
  EXPECT_EQ(gathers.series[0].rows.at(0).bytes, 100000000);
  EXPECT_THAT(gathers.series[0].group, ElementsAre(0, 1, 8, 9));
  // Rank 1 is the second host's first GPU.
  EXPECT_THAT(gathers.series[1].group, ElementsAre(8, 9, 0, 1));
  EXPECT_THAT(ComplaintOf([] { TimingsOfOutput(LogWithRoots("reduce_perf", "100.00", {4})); }),
              HasSubstr("the root is rank 4"));
}

TEST(NcclOutput, SaysWhyATestIsPassedOver) {
  EXPECT_THAT(ComplaintOf([] { TimingsOfOutput(LogWithRoots("sendrecv_perf", "100.00", {-1})); }),
              HasSubstr("sendrecv_perf does not print who sends"));
}

TEST(NcclOutput, RefusesAMachineWithAnotherGpu) {
  const std::string log = LogListing({0, 1}, 2);
  EXPECT_THAT(ComplaintOf([&] { TimingsOfOutput(log, {.topology = "dgx-a100"}); }),
              AllOf(HasSubstr("NVIDIA H100"), HasSubstr("NVIDIA A100"), HasSubstr("--gpu H100")));
  EXPECT_THAT(SeriesOfOutput(log, {.topology = "dgx-a100", .machine = {.gpu = "H100"}}).group,
              ElementsAre(0, 1));
  EXPECT_THAT(SeriesOfOutput(log, {.topology = "gpu-2"}).group, ElementsAre(0, 1));
}

}  // namespace
}  // namespace podsim
