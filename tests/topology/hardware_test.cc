// The presets against published facts.
#include <algorithm>
#include <queue>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/survey.h"
#include "podsim/sim/topology/json/topology_json.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/create_mesh.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

double UsableGiB(const std::string& json) {
  const Topology topology = Topology::FromJson(json);
  const DeviceFigures& figures = topology.device(topology.numbered()[0]).figures;
  return static_cast<double>(*figures.memory - figures.reserved.value_or(0)) / (1 << 30);
}

double CollectiveNanoseconds(const std::string& topology, const std::string& keys) {
  const std::string answer = AnswerOf(
      Cat(R"({"topology": )", topology, R"(, "steps": [{"do": "collective", )", keys, "}]}"));
  return JsonDocument::Parse(answer)->root()["time_ns"].AsDouble();
}

// By node, with a breadth-first search of the fabric.
std::vector<int> FabricDistances(const Topology& topology, int from) {
  std::vector<std::vector<int>> neighbours(topology.node_count());
  for (const Link& link : topology.links()) {
    if (link.kind != LinkKind::kFabric) continue;
    neighbours[link.from].push_back(link.to);
    neighbours[link.to].push_back(link.from);
  }
  std::vector<int> distances(topology.node_count(), -1);
  distances[from] = 0;
  for (std::queue<int> queue({from}); !queue.empty(); queue.pop()) {
    for (const int next : neighbours[queue.front()]) {
      if (distances[next] >= 0) continue;
      distances[next] = distances[queue.front()] + 1;
      queue.push(next);
    }
  }
  return distances;
}

TEST(Hardware, TpusHaveTheMemoryThatXlaReports) {
  for (const auto& [preset, limit] : {std::pair{"tpu-v2-8", 7.48},
                                      {"tpu-v3-8", 15.48},
                                      {"tpu-v4-8", 30.75},
                                      {"tpu-v5e-4", 15.75},
                                      {"tpu-v5p-8", 95.74},
                                      {"tpu-v6e-4", 31.25},
                                      {"tpu-7x-8", 94.75}}) {
    EXPECT_NEAR(UsableGiB(Cat("\"", preset, "\"")), limit, 0.005) << preset;
  }
}

TEST(Hardware, TheReservedPartGoesOnlyWithTheModelsOwnSize) {
  EXPECT_EQ(UsableGiB(R"({"devices": [{"name": "TPU:0", "kind": "TPU v4", "memory": "1GiB"}]})"),
            1);
  EXPECT_EQ(UsableGiB(R"({"devices": [{"name": "TPU:0", "kind": "TPU v4", "memory": "32GiB"}]})"),
            30.75);
}

TEST(Hardware, TheDiesOfATpu7xHaveSixTimesAnIciLink) {
  const auto time_to = [](int id) {
    return CollectiveNanoseconds(
        R"("tpu-7x-8")",
        Cat(R"("op": "collective_permute", "bytes": "1GiB", "pairs": [[0, )", id, "]]"));
  };
  EXPECT_NEAR(time_to(2) / time_to(1), 6, 0.01);
}

TEST(Hardware, AV5pHasTheMeshOfTheKindThatTpuVmsReport) {
  TopologySpec spec = Topology::Preset("tpu-v5p-16").spec();
  EXPECT_THAT(CreateMesh(*Topology::Create(spec), {.shape = {8}})->device_ids,
              ElementsAre(0, 4, 2, 6, 1, 5, 3, 7));
  for (DeviceSpec& device : spec.devices) {
    if (device.id) device.kind = "TPU v5p";
  }
  EXPECT_THAT(CreateMesh(*Topology::Create(spec), {.shape = {8}})->device_ids,
              ElementsAre(0, 1, 3, 2, 6, 7, 5, 4));
}

TEST(Hardware, AGpuSliceIsAnNvLinkDomain) {
  const Topology hosts = Topology::FromJson(R"({"preset": "dgx-h100", "hosts": 2})");
  EXPECT_THAT(CreateMesh(hosts, {.shape = {4, 2}, .dcn_shape = Shape{1, 2}})->device_ids,
              ElementsAre(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15));
  const Topology racks = Topology::FromJson(R"({"preset": "gb200-nvl72", "hosts": 36})");
  EXPECT_EQ(racks.device(*racks.IndexOfId(71)).slice, 0);
  EXPECT_EQ(racks.device(*racks.IndexOfId(72)).slice, 1);
}

TEST(Hardware, APresetRefusesAGpuThatItCannotHold) {
  EXPECT_THAT(ComplaintOf([] { Topology::FromJson(R"({"preset": "dgx-h100", "gpu": "L40S"})"); }),
              HasSubstr("no preset is wired as a host of L40S"));
  EXPECT_FALSE(Topology::FromJson(R"({"preset": "dgx-h100", "gpu": "B200"})").IsCalibrated());
}

TEST(TwistedTorus, EveryRouteIsAShortestOne) {
  for (const char* preset :
       {"tpu-v4-4x4x8_twisted", "tpu-v4-8x4x8_twisted", "tpu-7x-4x4x8_twisted"}) {
    const Topology pod = Topology::FromJson(WriteTopology(Topology::Preset(preset)));
    RouteFinder routes(pod);
    for (const int id : {0, 37, 127}) {
      const int from = *pod.IndexOfId(id);
      const std::vector<int> distances = FabricDistances(pod, from);
      for (const int to : pod.numbered())
        ASSERT_EQ(std::ssize(routes.Find(from, to).value()), distances[to]) << preset << " " << to;
    }
  }
}

TEST(TwistedTorus, DoublesTheBisectionAndShortensTheDiameter) {
  const Survey plain = SurveyNetwork(Topology::Preset("tpu-v4-4x4x8"));
  const Survey twisted = SurveyNetwork(Topology::Preset("tpu-v4-4x4x8_twisted"));
  EXPECT_EQ(twisted.bisection_bandwidth, 2 * plain.bisection_bandwidth);
  EXPECT_EQ(plain.diameter, 8);
  EXPECT_EQ(twisted.diameter, 6);
}

TEST(TwistedTorus, SpreadsAnAllToAllEvenlyAndKeepsAnAllReduce) {
  constexpr const char* kTwisted = R"("tpu-v4-4x4x8_twisted")";
  const Topology pod = Topology::FromJson(kTwisted);
  const std::vector<int> distances = FabricDistances(pod, pod.numbered()[0]);
  double hops = 0;
  for (const int index : pod.numbered()) hops += distances[index];
  // Each chip sends 2 MiB to each, and has six links of 45 bytes a nanosecond, of which 96% is
  // data.
  const double least = hops * (2 << 20) / (6 * 45 * 0.96);
  EXPECT_NEAR(CollectiveNanoseconds(kTwisted, R"("op": "all_to_all", "bytes": "256MiB")") / least,
              1.02, 0.02);

  constexpr const char* kSum = R"("op": "all_reduce", "bytes": "256MiB")";
  EXPECT_NEAR(
      CollectiveNanoseconds(kTwisted, kSum) / CollectiveNanoseconds(R"("tpu-v4-4x4x8")", kSum), 1,
      0.1);
}

TEST(TwistedTorus, ItsRingsGiveEachDeviceItsOwnSum) {
  constexpr int kChips = 128;
  std::vector<std::string> inputs(kChips, R"({"dtype": "s32", "shape": [768], "fill": "iota"})");
  std::vector<std::string> outputs;
  for (int id = 0; id < kChips; ++id) {
    std::vector<int> sums;
    for (int i = 0; i < 6; ++i) sums.push_back(kChips * ((6 * id) + i));
    outputs.push_back(Cat(R"({"values": )", Bracketed(sums), "}"));
  }
  EXPECT_EQ(
      FailuresOf(Cat(R"({"topology": "tpu-v4-4x4x8_twisted", "steps": [{"do": "collective",
      "op": "reduce_scatter", "dimension": 0, "inputs": )",
                     Bracketed(inputs), R"(, "expect": {"outputs": )", Bracketed(outputs), "}}]}")),
      "");
}

TEST(Routing, WhatCannotBeHonouredIsRefused) {
  const auto complaint = [](const char* json) {
    return ComplaintOf([&] { Topology::FromJson(json); });
  };
  EXPECT_THAT(complaint(R"("tpu-v4-4x4x4_twisted")"), HasSubstr("cannot be twisted"));
  EXPECT_THAT(complaint(R"({"preset": "dgx-1", "twisted": true})"), HasSubstr("needs TPUs"));
  EXPECT_THAT(complaint(R"({"preset": "gpu-2", "routing": "dimension_order"})"),
              HasSubstr("none has any"));
  EXPECT_THAT(complaint(R"({"devices": [{"name": "GPU:0", "coords": [0]}, "GPU:1"],
      "links": [{"from": 0, "to": 1, "bandwidth": 9}], "routing": "dimension_order"})"),
              HasSubstr("GPU:1 has none"));
  EXPECT_THAT(
      complaint(R"({"devices": [{"name": "GPU:0", "coords": [0]}, {"name": "GPU:1", "coords": [1]}],
      "routing": "dimension_order"})"),
      HasSubstr("from device to device"));
  EXPECT_EQ(Topology::FromJson(R"({"preset": "tpu-v4-8", "routing": "shortest"})").spec().routing,
            Routing::kShortest);
}

TEST(Routing, EqualHostsRouteAlike) {
  const Topology hosts = Topology::FromJson(R"({"hosts": [{"count": 3,
      "devices": [{"type": "GPU", "count": 8}],
      "links": [{"pattern": "mesh", "among": "GPU:*", "dims": [2, 4], "bandwidth": 9}]}]})");
  RouteFinder routes(hosts);
  const auto path = [&](int first, int from, int to) {
    std::vector<int> stops;
    const std::vector<Link> route = routes.Find(first + from, first + to).value();
    for (const Link& link : route) stops.push_back(link.to - first);
    return stops;
  };
  for (int from = 0; from < 8; ++from) {
    for (int to = 0; to < 8; ++to) {
      for (const int first : {8, 16}) EXPECT_EQ(path(first, from, to), path(0, from, to));
    }
  }
}

}  // namespace
}  // namespace podsim
