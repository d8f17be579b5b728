#include "podsim/sim/topology/topology.h"

#include <cmath>
#include <regex>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/topology/json/topology_json.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

TEST(TpuPresets, CountDevicesAndHostsAsCloudNamesDo) {
  const std::vector<std::tuple<std::string, size_t, size_t>> slices = {
      {"tpu-v2-8", 8, 1},       {"tpu-v3-32", 32, 4},        {"tpu-v4-128", 64, 16},
      {"tpu-v5e-8", 8, 1},      {"tpu-v5litepod-16", 16, 4}, {"tpu-v5p-4x4x8", 128, 32},
      {"tpu-v6e-256", 256, 64}, {"tpu-7x-2x2x2", 16, 2},     {"TPU-V4-8", 4, 1}};
  for (const auto& [name, devices, hosts] : slices) {
    const Topology topology = Topology::Preset(name);
    EXPECT_EQ(topology.numbered().size(), devices) << name;
    EXPECT_EQ(topology.hosts().size(), hosts) << name;
  }
}

TEST(TopologySpec, FiguresThatCannotBeAreRefused) {
  for (const DeviceFigures& figures : {DeviceFigures{.memory = -1},
                                       {.reserved = -1},
                                       {.alignment = -1},
                                       {.flops = 0},
                                       {.memory_bandwidth = NAN},
                                       {.launch_overhead = Duration(-1)},
                                       {.copy_engines = 0},
                                       {.max_in_flight = 0}}) {
    EXPECT_THAT(Outcome(Topology::Create(
                    {.devices = {{.name = {.type = "GPU", .id = 0}, .figures = figures}}})),
                HasSubstr("invalid_topology"));
  }
}

TEST(TpuPresets, NameTheNearestSlicesThatExist) {
  EXPECT_THAT(ComplaintOf([] { Topology::Preset("tpu-v5e-12"); }),
              AllOf(HasSubstr("tpu-v5e-8"), HasSubstr("tpu-v5e-16")));
}

TEST(TpuPresets, MatchRealPrintouts) {
  const std::filesystem::path folder = PODSIM_ROOT "/../shared/real/jax_devices";
  if (!IsFolder(folder)) GTEST_SKIP() << "the printouts are other people's, and are not here";
  const std::regex printed(
      R"(TpuDevice\(id=(\d+), process_index=\d+, coords=[^)]*\), core_on_chip=\d)");
  for (const auto& [file, preset] : {std::pair{"v5e-16_4x4.txt", "tpu-v5e-16"},
                                     {"v5p-8_2x2x1.txt", "tpu-v5p-8"},
                                     {"v6e-16_4x4.log", "tpu-v6e-16"},
                                     {"4x4x2cores_per_host.log", "tpu-v3-32"}}) {
    const Topology topology = Topology::Preset(preset);
    const std::string text = ReadFile(folder / file);
    std::set<int> seen;
    for (std::sregex_iterator match(text.begin(), text.end(), printed), end; match != end;
         ++match) {
      const int index = topology.IndexOfId(*seen.insert(std::stoi((*match)[1])).first).value();
      const DeviceSpec& tpu = topology.device(index);
      EXPECT_EQ(match->str(),
                Cat("TpuDevice(id=", *tpu.id, ", process_index=", topology.host_of(index),
                    ", coords=(", Join(tpu.coords, ","), "), core_on_chip=", tpu.core_on_chip));
    }
    EXPECT_EQ(seen.size(), topology.numbered().size()) << file;
  }
}

TEST(Topology, SlicesContinueIdsAndRestartCoords) {
  const Topology two = Topology::FromJson(R"({"preset": "tpu-v5e-16", "slices": 2})");
  const DeviceSpec& first = two.device(*two.IndexOfId(16));
  EXPECT_EQ(first.name.ToString(), "/job:worker/replica:0/task:4/device:TPU:0");
  EXPECT_THAT(first.coords, ElementsAre(0, 0, 0));
  EXPECT_EQ(first.slice, 1);
}

TEST(Topology, ReadsBackWhatItWrites) {
  for (const char* text :
       {"\"gpu-3\"", "\"cpu-1\"", R"({"preset": "tpu-v3-32", "slices": 2})",
        R"({"devices": ["CPU:0", {"name": "TPU:0", "kind": "TPU v4", "coords": [0, 0, 0]},
                                           {"name": "TPU:1", "kind": "TPU v4", "coords": [1, 1, 0]}]})",
        R"({"preset": "torus", "dims": [3, 2], "latency": "1.5ns"})",
        R"({"devices": ["CPU:0", {"name": "NPU:4", "id": 7, "memory": "1GiB"}],
            "device_types": {"NPU": {"like": "GPU", "priority": 9}},
            "ops": {"Mine": {"inputs": ["T"], "outputs": ["T"], "kernels": {"NPU": ["f32"]}}}})"}) {
    const Topology original = Topology::FromJson(text);
    const Topology copy = Topology::FromJson(WriteTopology(original));
    EXPECT_TRUE(copy.devices() == original.devices()) << text;
    EXPECT_TRUE(copy.links() == original.links()) << text;
    EXPECT_EQ(WriteTopology(copy), WriteTopology(original));
  }
}

TEST(Topology, OrdersCallsAsNcclOnGpuPresetsAlone) {
  for (const auto& [text, ordering] :
       {std::pair{R"("gpu-2")", Ordering::kNccl},
        {R"({"preset": "dgx-h100", "hosts": 2})", Ordering::kNccl},
        {R"({"preset": "dgx-1", "ordering": "free"})", Ordering::kFree},
        {R"({"devices": ["GPU:0"], "ordering": "nccl"})", Ordering::kNccl},
        {R"({"devices": ["GPU:0"]})", Ordering::kFree},
        {R"({"preset": "switch", "count": 2})", Ordering::kFree},
        {R"("tpu-v4-8")", Ordering::kFree}}) {
    const Topology topology = Topology::FromJson(text);
    EXPECT_EQ(topology.ordering(), ordering) << text;
    EXPECT_EQ(Topology::FromJson(WriteTopology(topology)).ordering(), ordering) << text;
  }
}

TEST(Topology, KnowsOnChipMemoryWhereItIsPublished) {
  const auto on_chip = [](const char* json) {
    const Topology topology = Topology::FromJson(WriteTopology(Topology::FromJson(json)));
    return topology.device(topology.numbered()[0]).figures.on_chip_memory;
  };
  EXPECT_EQ(on_chip(R"("tpu-v4-8")"), 16 << 20);
  EXPECT_EQ(on_chip(R"("tpu-v6e-4")"), 128 << 20);
  EXPECT_EQ(on_chip(R"({"preset": "tpu-v4-8", "device_types": {"TPU": {"on_chip_memory": 9}}})"),
            9);
  EXPECT_EQ(on_chip(R"("dgx-h100")"), std::nullopt);
}

TEST(Topology, TakesTheUsualTypesInAnyLetterCase) {
  const Topology machine =
      Topology::FromJson(R"({"devices": ["cpu:0"], "hosts": [{"devices": [{"type": "Gpu"}]}],
                                                  "device_types": {"gpu": {"memory": 8}}})");
  EXPECT_EQ(machine.device(0).type(), "CPU");
  EXPECT_EQ(machine.device(*machine.Find("GPU:0")).figures.memory, 8);
}

TEST(Topology, RefusesWhatIsNoMachine) {
  const auto complaint = [](const char* json) {
    return ComplaintOf([&] { Topology::FromJson(json); });
  };
  EXPECT_THAT(complaint(R"({"devices": ["GPU:0", "/gpu:0"]})"), HasSubstr("listed twice"));
  EXPECT_THAT(complaint(R"("gpu-99999999999")"), HasSubstr("limit"));
  EXPECT_THAT(complaint(R"({"preset": "gpu-2", "slices": 2})"), HasSubstr("no parameters"));
  EXPECT_THAT(
      complaint(R"({"devices": ["GPU:0"], "links": [{"from": 0, "to": 5, "bandwidth": 9}]})"),
      HasSubstr("links[0].to"));
}

}  // namespace
}  // namespace podsim
