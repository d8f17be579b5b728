#include "podsim/sim/formats/topology_file.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"

#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/engine/survey.h"
#include "podsim/sim/topology/internal/topology_json.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

constexpr const char* kPairs =
    "\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tCPU Affinity\tNUMA Affinity\x1b[0m\n"
    "GPU0\t X \tNV4\tSYS\tSYS\tPIX\t0-7\t0\n"
    "GPU1\tNV4\t X \tSYS\tSYS\tNODE\t0-7\t0\n"
    "GPU2\tSYS\tSYS\t X \tNV2\tSYS\t8-15\t1\n"
    "GPU3\tSYS\tSYS\tNV2\t X \tSYS\t8-15\t1\n"
    "NIC0\tPIX\tNODE\tSYS\tSYS\t X \n\n"
    "Legend:\n\n  X    = Self\n  NV#  = a bonded set\n\nNIC Legend:\n\n  NIC0: mlx5_0\n";

constexpr const char* kXml = R"(<!-- two GPUs behind a bridge -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:01:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="8">
      <pci busid="0000:0A:00.0" class="0x030200" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="90"><nvlink target="0000:0b:00.0" count="6" tclass="0x030200"/></gpu></pci>
      <pci busid="0000:0b:00.0" class="0x030200" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="90"><nvlink target="0000:0a:00.0" count="6" tclass="0x030200"/></gpu></pci>
    </pci>
    <nic><net name="ib0" speed="50000"/><net name="ib1" speed="50000"/></nic>
  </cpu>
</system>)";

Topology Import(const std::string& contents, const MachineOptions& options = {}) {
  const TemporaryFolder folder;
  return LoadTopology(folder.Write("machine.txt", contents), options);
}

std::string ImportComplaint(const std::string& contents, const MachineOptions& options = {}) {
  return ComplaintOf([&] { Import(contents, options); });
}

// Such as "GPU:0 100 GPU:1", with GB/s between the nodes.
std::string RouteOf(const Topology& topology, int from, int to) {
  std::string text;
  const std::vector<Link> route =
      RouteFinder(topology).Find(*topology.IndexOfId(from), *topology.IndexOfId(to)).value();
  for (const Link& link : route) {
    const std::string name = topology.NodeName(link.to);
    Append(text, text.empty() ? "" : " ", link.bandwidth / 1e9, " ",
           link.to < topology.device_count() ? "gpu" : name.substr(name.rfind(':') + 1));
  }
  return text;
}

std::string Uniform(int gpus, const std::string& cell) {
  std::string text;
  for (int gpu = 0; gpu < gpus; ++gpu) Append(text, " GPU", gpu);
  for (int row = 0; row < gpus; ++row) {
    Append(text, "\nGPU", row);
    for (int column = 0; column < gpus; ++column) Append(text, " ", row == column ? "X" : cell);
  }
  return text;
}

std::string PrintAsJax(const Topology& pod, int host) {
  std::string text = "I1226 train.py:9] devices: [";
  for (const int index : pod.hosts()[host].devices) {
    const DeviceSpec& tpu = pod.device(index);
    if (tpu.id)
      Append(text, "TpuDevice(id=", *tpu.id, ", process_index=", host, ", coords=(",
             Join(tpu.coords, ","), "), core_on_chip=", tpu.core_on_chip,
             ", slice_index=", tpu.slice, "), ");
  }
  return text + "]\n";
}

TEST(NvidiaSmi, GivesNvLinksAndThePcieTree) {
  const Topology host = Import(kPairs, {.gpu = "A100"});
  EXPECT_EQ(RouteOf(host, 0, 1), "100 gpu");
  EXPECT_EQ(RouteOf(host, 3, 2), "50 gpu");
  EXPECT_EQ(RouteOf(host, 1, 3), "32 socket0 40 socket1 32 gpu");
  EXPECT_THAT(host.spec().assumptions, IsEmpty());
  EXPECT_THAT(Import(kPairs).spec().assumptions, ElementsAre(HasSubstr("taken to be V100")));
  EXPECT_EQ(RouteOf(Import(kPairs, {.gpu = "A100", .hosts = 2}), 0, 4),
            "32 pcie0 32 nic0 25 leaf0 25 nic0 32 pcie0 32 gpu");
}

TEST(NvidiaSmi, TellsASwitchFromAFullMesh) {
  EXPECT_EQ(RouteOf(Import(Uniform(8, "NV12")), 0, 7), "300 nvswitch 300 gpu");
  EXPECT_EQ(RouteOf(Import(Uniform(16, "NV6")), 0, 15), "150 nvswitch 150 gpu");
  EXPECT_EQ(RouteOf(Import(Uniform(4, "NV6")), 0, 3), "150 gpu");
  EXPECT_EQ(Import(Uniform(1, "")).numbered().size(), 1);
}

TEST(NvidiaSmi, ReadsAPasteAsTheCleanTable) {
  const std::string clean = WriteTopology(Import(kPairs));
  for (const std::string& paste :
       {absl::StrReplaceAll(kPairs, {{"\t", "   "}, {"\x1b", ""}, {"\n", "\r\n\r\n"}}),
        Lower(kPairs), Cat("\xef\xbb\xbfGPU0 is slow\n$ nvidia-smi topo -m\n", kPairs, kPairs),
        absl::StrReplaceAll(Cat("\n", kPairs), {{"\n", "\n[rank 3] "}})}) {
    EXPECT_EQ(WriteTopology(Import(paste)), clean) << paste;
  }
}

TEST(NvidiaSmi, RefusesDamageAndLookAlikes) {
  EXPECT_THAT(ImportComplaint(Uniform(2, "OK")),
              AllOf(HasSubstr("machine.txt:2"), HasSubstr("topo -p2p")));
  EXPECT_THAT(ImportComplaint(" GPU0 GPU1\nGPU0 X NV1\n"), HasSubstr("no row for GPU1"));
  EXPECT_THAT(ImportComplaint(" GPU0 GPU1\nGPU0 X NV1\nGPU1 NV2 X"), HasSubstr("disagree"));
  EXPECT_THAT(ImportComplaint(" GPU0 GPU1\nGPU0 X\nGPU1 NV2 X"), HasSubstr("1 of 2 cells"));
  EXPECT_THAT(ImportComplaint(Cat(Uniform(2, "NV1"), "\n", Uniform(2, "PHB"))),
              HasSubstr("differs from the one at line 1"));
  EXPECT_THAT(ImportComplaint(Uniform(8, "NV18"), {.gpu = "A100"}), HasSubstr("has 12"));
  EXPECT_THAT(ImportComplaint(kPairs, {.tpu = "v4"}), HasSubstr("takes no option 'tpu'"));
  EXPECT_THAT(ImportComplaint("| NVIDIA-SMI 550.54 |"), HasSubstr("nvidia-smi topo -m"));
  EXPECT_THAT(ImportComplaint("hello"), HasSubstr("finds no topology"));
}

TEST(NcclXml, GivesLinksOnceAndAddsUpPorts) {
  const Topology two = Import(kXml, {.hosts = 2});
  EXPECT_EQ(two.device(1).kind, "NVIDIA H100 80GB HBM3");
  EXPECT_EQ(RouteOf(two, 0, 1), "150 gpu");
  EXPECT_EQ(RouteOf(two, 0, 2),
            "64 pcie0 16 socket0 12.5 nic0 12.5 leaf0 12.5 nic0 12.5 socket0 16 pcie0 64 gpu");
  EXPECT_EQ(std::count_if(two.links().begin(), two.links().end(),
                          [](const Link& link) { return link.kind == LinkKind::kFabric; }),
            2);
}

TEST(NcclXml, SaysWhatIsMissing) {
  const std::string hints =
      R"(<system><cpu><pci class="0x030200"/><pci class="0x030200"/></cpu></system>)";
  EXPECT_THAT(Join(Import(hints).spec().assumptions), HasSubstr("PCIe alone"));
  EXPECT_EQ(RouteOf(Import(hints, {.nvswitch = true}), 0, 1), "300 nvswitch 300 gpu");
  EXPECT_THAT(ImportComplaint("<system><cpu><pci busid='1'/></cpu></system>"),
              HasSubstr("no class"));
  EXPECT_THAT(ImportComplaint(std::string(kXml).substr(0, 300)),
              AllOf(HasSubstr("machine.txt:6"), HasSubstr("well-formed")));
  EXPECT_THAT(ImportComplaint("<graphs version='1'/>"), HasSubstr("NCCL_GRAPH_DUMP_FILE"));
}

TEST(JaxDevices, LinesOfHostsInAnyOrderGiveThePreset) {
  for (const auto& [json, generation] :
       {std::pair(R"("tpu-v3-32")", "v3"), std::pair(R"("tpu-v5p-128")", "v5p"),
        std::pair(R"({"preset": "tpu-v6e-16", "slices": 2})", "v6e")}) {
    const Topology pod = Topology::FromJson(json);
    CheckProperty(
        [&] {
          std::string log = PrintAsJax(pod, 0);
          for (const int host : DrawPermutation(static_cast<int>(pod.hosts().size())))
            log += PrintAsJax(pod, host);
          const Topology read = Import(log, {.tpu = generation});
          Require(read.devices() == pod.devices() && read.links() == pod.links(), log);
        },
        3);
  }
}

TEST(JaxDevices, ReadsOtherSpellings) {
  const std::string wrapped =
      "MegaScalePjRtDevice(wrapped=TpuDevice(id=0, process_index=0, coords=(0,0,0), "
      "core_on_chip=0), slice_id=";
  const Topology slices = Import(Cat("[", wrapped, "0), ", wrapped, "1)]"));
  EXPECT_EQ(slices.hosts().size(), 2);
  EXPECT_EQ(slices.device(*slices.IndexOfId(1)).slice, 1);
  EXPECT_THAT(Import("TPU_0(process=0,(0,0,0,0))\nTPU_1(process=0,(0,0,0,1))").ids(),
              ElementsAre(0, 1));
  EXPECT_THAT(Import("[device(0,TPU_DEVICE,coords=[0,0,0,0],vtask=0,slice=0), "
                     "device(1,TPU_DEVICE,coords=[1,0,0,0],vtask=0,slice=0)]")
                  .ids(),
              ElementsAre(0, 1));
  EXPECT_EQ(RouteOf(Import("[CudaDevice(id=0), CudaDevice(id=1)]", {.gpu = "H100"}), 0, 1),
            "450 nvswitch 450 gpu");
  EXPECT_EQ(Import("[CpuDevice(id=0), CpuDevice(id=1)]").device_count(), 2);
}

TEST(JaxDevices, RefusesAPartOfASlice) {
  const Topology pod = Topology::Preset("tpu-v5e-16");
  EXPECT_THAT(ImportComplaint(PrintAsJax(pod, 2)), HasSubstr("only of process 2"));
  EXPECT_THAT(ImportComplaint(PrintAsJax(pod, 0) + PrintAsJax(pod, 1) + PrintAsJax(pod, 2)),
              HasSubstr("only 12 are listed"));
  EXPECT_THAT(ImportComplaint(PrintAsJax(pod, 0).substr(0, 70)), HasSubstr("cut off"));
  EXPECT_THAT(ImportComplaint(PrintAsJax(pod, 0), {.tpu = "v7"}),
              HasSubstr("unknown TPU generation"));
}

TEST(TopologyProto, TextAndBinaryKeepTheOrderOfDevices) {
  const Topology text = Import(
      "INFO:tensorflow:Topology: mesh_shape: 2\nmesh_shape: 1\nmesh_shape: 2\nnum_tasks: "
      "1\nnum_tpu_devices_per_task: 4\n"
      "device_coordinates: [1, 0, 0,\n 1, 0, 1, 0, 0, 0, 0, 0, 1]\nINFO: done\n");
  EXPECT_EQ(text.IdOf("TPU:0").value(), 2);
  using namespace std::string_literals;
  const std::string binary =
      "\x0a\x04\2\1\1\2\x10\1\x18\4\x22\x10\1\0\0\0\1\0\0\1\0\0\0\0\0\0\0\1"s;
  EXPECT_EQ(Import(binary).devices(), text.devices());
  EXPECT_THAT(ImportComplaint(binary.substr(0, 20)), HasSubstr("cut off"));
  EXPECT_THAT(ImportComplaint("mesh_shape: [1, 1, 1] num_tasks: 1 num_tpu_devices_per_task: 1 "
                              "device_coordinates: [0, 1, 0]"),
              HasSubstr("outside the mesh"));
}

TEST(TfConfig, GivesJobsAndTheLocalTask) {
  const std::string config =
      R"({"cluster": {"worker": {"3": "a:1"}, "ps": ["b:1", "c:1"]}, "task": {"type": "worker", "index": 3}})";
  const Topology cluster = Import(Cat("export TF_CONFIG='", config, "'\n"), {.gpus_per_task = 2});
  EXPECT_EQ(cluster.device_count(), 5);
  EXPECT_EQ(cluster.full_name(4), "/job:worker/replica:0/task:3/device:GPU:1");
  EXPECT_EQ(cluster.spec().local_host, "/job:worker/replica:0/task:3");
  EXPECT_THAT(ImportComplaint(absl::StrReplaceAll(config, {{"\"index\": 3", "\"index\": 1"}})),
              HasSubstr("no task 1"));
}

TEST(Imports, ReadBackFromTheirJsonAndServeScenarios) {
  for (const Topology& machine :
       {Import(kPairs, {.hosts = 3}), Import(kXml),
        Import(PrintAsJax(Topology::Preset("tpu-v2-8"), 0)), Topology::Preset("gb200-nvl72")}) {
    const Topology again = Import(WriteTopology(machine));
    EXPECT_TRUE(again.devices() == machine.devices() && again.links() == machine.links() &&
                again.spec().collectives == machine.spec().collectives);
    EXPECT_EQ(WriteTopology(again), WriteTopology(machine));
  }
  const TemporaryFolder folder;
  folder.Write("topo", kPairs);
  const ProgramRun run = Podsim(
      {"run",
       folder.Write(
           "s.json",
           R"([{"topology": "topo", "steps": [{"do": "devices"}]}, {"topology": {"file": "topo", "hosts": 2, "gpu": "H100"},
      "steps": [{"do": "collective", "op": "all_reduce", "bytes": 8, "expect": {"calibrated": false}}]}])")});
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(run.out, HasSubstr("assumed: The GPUs are taken to be V100"));
}

TEST(Imports, NeverCrashOnDamage) {
  const std::vector<std::string> samples = {kPairs, kXml,
                                            PrintAsJax(Topology::Preset("tpu-v2-8"), 0)};
  CheckProperty(
      [&] {
        std::string text = samples[Draw(0, 2)];
        for (int edits = Draw(1, 3); edits > 0; --edits)
          text.replace(Draw(0, static_cast<int>(text.size()) - 1), Draw(0, 8),
                       text.substr(Draw(0, 50), Draw(0, 6)));
        const std::string complaint = ImportComplaint(text);
        Require(complaint == "no complaint" || complaint.find("machine.txt") != std::string::npos,
                complaint);
      },
      300);
}

}  // namespace
}  // namespace podsim
