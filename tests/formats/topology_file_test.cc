#include "podsim/sim/formats/topology_file.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/engine/survey.h"
#include "podsim/sim/topology/json/topology_json.h"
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

// A ring of four, and a fifth GPU on PCIe alone.
constexpr const char* kRocmSmi = R"(
===== ROCm System Management Interface =====
===== Weight between two GPUs =====
      GPU0  GPU1  GPU2  GPU3  GPU4
GPU0  0     15    30    15    72
GPU1  15    0     15    30    72
GPU2  30    15    0     15    72
GPU3  15    30    15    0     72
GPU4  72    72    72    72    0

===== Link Type between two GPUs =====
      GPU0  GPU1  GPU2  GPU3  GPU4
GPU0  0     XGMI  XGMI  XGMI  PCIE
GPU1  XGMI  0     XGMI  XGMI  PCIE
GPU2  XGMI  XGMI  0     XGMI  PCIE
GPU3  XGMI  XGMI  XGMI  0     PCIE
GPU4  PCIE  PCIE  PCIE  PCIE  0

===== Numa Nodes =====
GPU[0] : (Topology) Numa Node: 0
GPU[1] : (Topology) Numa Node: 0
GPU[2] : (Topology) Numa Node: 0
GPU[3] : (Topology) Numa Node: 0
GPU[4] : (Topology) Numa Node: 1
)";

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
  EXPECT_THAT(Import(kPairs).spec().assumptions, ElementsAre(HasSubstr("fits each of V100")));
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

TEST(NvidiaSmi, KeepsTheSwitchOfTheOthersWhenAGpuLosesLinks) {
  const Topology host = Import(
      " GPU0 GPU1 GPU2 GPU3 GPU4\n"
      "GPU0 X NV18 NV18 NV16 SYS\n"
      "GPU1 NV18 X NV18 NV16 SYS\n"
      "GPU2 NV18 NV18 X NV16 SYS\n"
      "GPU3 NV16 NV16 NV16 X SYS\n"
      "GPU4 SYS SYS SYS SYS X\n");
  EXPECT_EQ(RouteOf(host, 0, 1), "450 nvswitch 450 gpu");
  EXPECT_EQ(RouteOf(host, 0, 3), "450 nvswitch 400 gpu");
  EXPECT_EQ(RouteOf(host, 0, 4), "64 socket0 40 socket1 64 gpu");
}

TEST(NvidiaSmi, JoinsTheTraysOfARack) {
  for (const int gpus : {1, 2, 4}) {
    const Topology racks = Import(Uniform(gpus, "NV18"), {.gpu = "GB200", .hosts = 19});
    EXPECT_EQ(RouteOf(racks, 0, 17 * gpus), "900 nvswitch0 900 gpu");
    EXPECT_THAT(RouteOf(racks, 0, 18 * gpus), HasSubstr("nic0"));
    EXPECT_EQ(racks.device(*racks.IndexOfId(18 * gpus)).slice, 1);
    EXPECT_EQ(racks.ordering(), Ordering::kNccl);
  }
  EXPECT_THAT(RouteOf(Import(Uniform(4, "NV18"), {.gpu = "B200", .hosts = 2}), 0, 4),
              HasSubstr("nic0"));
  EXPECT_THAT(ImportComplaint(Uniform(4, "NV18"), {.hosts = 2}),
              AllOf(HasSubstr("GB200"), HasSubstr("Set 'gpu'")));
}

TEST(NvidiaSmi, TakesTheModelThatABugReportNames) {
  const auto kind = [](const char* name) {
    const Topology host = Import(Cat("GPU 0: ", name, "\n", Uniform(8, "NV18")));
    return host.spec().possible_kinds.empty() ? host.device(1).kind : "open";
  };
  for (const char* name : {"NVIDIA H20", "NVIDIA H200", "NVIDIA H20-3e"})
    EXPECT_EQ(kind(name), name);
  EXPECT_EQ(kind("NVIDIA H200 NVL"), "open");
}

TEST(AmdSmi, WiresOnlyThePairsThatAreOneLinkApart) {
  const Topology host = Import(kRocmSmi, {.gpu = "MI300X"});
  EXPECT_EQ(RouteOf(host, 0, 1), "64 gpu");
  EXPECT_EQ(RouteOf(host, 0, 2), "64 gpu 64 gpu");
  EXPECT_EQ(RouteOf(host, 0, 4), "64 socket0 40 socket1 64 gpu");
}

TEST(AmdSmi, CountsLinksByTheirBandwidths) {
  const Topology host = Import(R"(LINK TYPE TABLE:
             0000:0c:00.0 0000:22:00.0 0000:38:00.0
0000:0c:00.0 SELF         XGMI         XGMI
0000:22:00.0 XGMI         SELF         XGMI
0000:38:00.0 XGMI         XGMI         SELF
NUMA BW TABLE:
             0000:0c:00.0 0000:22:00.0 0000:38:00.0
0000:0c:00.0 N/A          50000-200000 0-0
0000:22:00.0 50000-200000 N/A          50000-50000
0000:38:00.0 0-0          50000-50000  N/A)",
                               {.gpu = "MI250X"});
  EXPECT_EQ(RouteOf(host, 0, 2), "200 gpu 50 gpu");
}

TEST(AmdSmi, RefusesDamageAndTheWrongMaker) {
  const std::string whole = kRocmSmi;
  EXPECT_THAT(ImportComplaint(whole.substr(0, whole.find("===== Link"))), HasSubstr("link types"));
  EXPECT_THAT(ImportComplaint(whole.substr(0, whole.find("GPU3  XGMI"))), HasSubstr("row of GPU3"));
  EXPECT_THAT(ImportComplaint(absl::StrReplaceAll(whole, {{"GPU4  PCIE", "GPU4  XGMI"}})),
              HasSubstr("machine.txt:17"));
  EXPECT_THAT(ImportComplaint(absl::StrReplaceAll(whole, {{"15", "45"}})), HasSubstr("no links"));
  EXPECT_THAT(ImportComplaint(whole, {.gpu = "H100"}), HasSubstr("AMD's"));
  EXPECT_THAT(ImportComplaint(kPairs, {.gpu = "MI300X"}), HasSubstr("NVIDIA's"));
}

// One CPU with one GPU on an NVSwitch, and a NIC that is on no PCI bus.
std::string CpuXml(const std::string& host, const std::string& pci_id, int dev, int rank) {
  return Cat("<cpu host_hash='", host, "'><pci busid='", dev, "' class='0x030200' device='", pci_id,
             "'><gpu dev='", dev, "' sm='90' rank='", rank,
             "'><nvlink target='fffffff:ff:ff.0' count='18' tclass='0x068000'/></gpu></pci>"
             "<nic><net name='eth0' dev='0' speed='8000'/></nic></cpu>");
}

TEST(NcclXml, KnowsEachGpuByItsPciId) {
  const auto read = [](const char* id) {
    return Import(Cat("<system>", CpuXml("a", "0x2330", 0, 0), CpuXml("a", id, 1, 1), "</system>"));
  };
  for (const auto& [id, kind] : {std::pair{"0x2901", "NVIDIA B200"},
                                 {"0x3182", "NVIDIA B300 SXM6 AC"},
                                 {"0x2329", "NVIDIA H20"},
                                 {"0x2342", "NVIDIA GH200 480GB"}}) {
    EXPECT_EQ(read(id).device(2).kind, kind);
    EXPECT_THAT(read(id).spec().possible_kinds, IsEmpty());
  }
  EXPECT_THAT(read("0x2321").spec().possible_kinds, ElementsAre("NVIDIA GPU 0x2321"));
}

TEST(NcclXml, CountsARepeatedNicOnce) {
  const Topology two =
      Import(Cat("<system>", CpuXml("a", "0x2330", 0, 0), CpuXml("a", "0x2330", 1, 1), "</system>"),
             {.hosts = 2});
  EXPECT_EQ(std::ranges::count(two.links(), LinkKind::kNetwork, &Link::kind), 2);
  EXPECT_THAT(RouteOf(two, 1, 3), HasSubstr("1 nic0 1 leaf0 1 nic0"));
}

TEST(NcclXml, TakesUnequalTraysInTheOrderOfTheirRanks) {
  const std::string dump = Cat("<system>", CpuXml("b", "0x2941", 0, 2), CpuXml("a", "0x2941", 1, 1),
                               CpuXml("a", "0x2941", 0, 0), "</system>");
  const Topology rack = Import(dump);
  EXPECT_EQ(rack.IdOf("/task:1/device:GPU:0").value(), 2);
  EXPECT_EQ(RouteOf(rack, 0, 2), "900 nvswitch0 900 gpu");
  EXPECT_THAT(ImportComplaint(dump, {.hosts = 1}), HasSubstr("has 2 hosts"));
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
  EXPECT_THAT(Join(Import(hints, {.gpu = "L40S"}).spec().assumptions), HasSubstr("PCIe alone"));
  EXPECT_EQ(RouteOf(Import(hints, {.gpu = "A100"}), 0, 1), "300 nvswitch 300 gpu");
  EXPECT_EQ(RouteOf(Import(hints, {.gpu = "A100", .nvswitch = false}), 0, 1), "32 socket0 32 gpu");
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
  EXPECT_THAT(ImportComplaint(PrintAsJax(pod, 0)), HasSubstr("ids 0-1, 4-5 have gaps"));
  EXPECT_THAT(ImportComplaint(PrintAsJax(Topology::Preset("tpu-v3-32"), 0)), HasSubstr("gaps"));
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
  EXPECT_THAT(run.out, HasSubstr("assumed: The file does not name the model"));
}

TEST(Imports, AnswerOnlyWhatEveryModelThatFitsWould) {
  const TemporaryFolder folder;
  const auto answer = [&](const std::string& printout, const char* options, const char* step) {
    const std::string file = JsonQuote(folder.Write("machine.txt", printout));
    return AnswerOf(
        Cat(R"({"topology": {"file": )", file, options, R"(}, "steps": [)", step, "]}"));
  };
  const std::string gpus = Uniform(8, "NV18");
  const char* small = R"({"do": "run", "programs": {"0": [{"op": "alloc", "bytes": "1GiB"}]}})";
  const char* large = R"({"do": "run", "programs": {"0": [{"op": "alloc", "bytes": "90GiB"}]}})";
  EXPECT_THAT(answer(gpus, "", small), HasSubstr("max_memory"));
  EXPECT_THAT(answer(gpus, "", large), AllOf(HasSubstr("H200"), HasSubstr("Set 'gpu'")));
  EXPECT_THAT(answer(gpus, R"(, "gpu": "H100")", large), HasSubstr("out_of_memory"));
  EXPECT_THAT(answer(gpus, R"(, "gpu": "H200")", large), HasSubstr("max_memory"));
  EXPECT_THAT(
      answer(gpus, R"(, "device_types": {"GPU": {"memory": "1GiB", "flops": 1e12}})", large),
      HasSubstr("out_of_memory"));
  EXPECT_THAT(answer(gpus, "", R"({"do": "run", "hlo": "any.hlo"})"), HasSubstr("Set 'gpu'"));

  const char* sum = R"({"do": "collective", "op": "all_reduce", "bytes": 1024})";
  EXPECT_THAT(answer(gpus, "", sum), HasSubstr("time_ns"));
  EXPECT_THAT(answer("[CudaDevice(id=0), CudaDevice(id=1)]", "", sum), HasSubstr("Set 'gpu'"));

  // JAX has one order for v2, v3 and 7x here, but v5e's and v4's differ.
  EXPECT_THAT(
      answer(PrintAsJax(Topology::Preset("tpu-7x-8"), 0), "", R"({"do": "mesh", "shape": [8]})"),
      HasSubstr("device_ids"));
  EXPECT_THAT(
      answer(PrintAsJax(Topology::Preset("tpu-v4-8"), 0), "", R"({"do": "mesh", "shape": [4]})"),
      HasSubstr("Set 'tpu'"));
}

TEST(Imports, NeverCrashOnDamage) {
  const std::vector<std::string> samples = {kPairs, kXml, kRocmSmi,
                                            PrintAsJax(Topology::Preset("tpu-v2-8"), 0)};
  CheckProperty(
      [&] {
        std::string text = samples[Draw(0, 3)];
        for (int edits = Draw(1, 3); edits > 0; --edits)
          text.replace(Draw(0, static_cast<int>(text.size()) - 1), Draw(0, 8),
                       text.substr(Draw(0, 50), Draw(0, 6)));
        const std::string complaint = ImportComplaint(text);
        Require(complaint == "no complaint" || complaint.find("machine.txt") != std::string::npos,
                complaint);
      },
      300);
}

TEST(NvidiaSmi, SaysThatAListedGpuIsUnknown) {
  for (const char* line :
       {"GPU 0: NVIDIA H100 NVL", "GPU 0: NVIDIA H100 NVL (UUID: GPU-1)",
        "|   0  NVIDIA H100 NVL        On  |", "Product Name   : NVIDIA H100 NVL",
        "It worked on our NVIDIA H200.\nGPU 0: NVIDIA H100 NVL"}) {
    const Topology host = Import(Cat(line, "\n", Uniform(2, "NV12")));
    EXPECT_THAT(host.spec().possible_kinds, ElementsAre("NVIDIA H100 NVL")) << line;
    EXPECT_THAT(host.spec().assumptions,
                ElementsAre(AllOf(HasSubstr("no figures for the NVIDIA H100 NVL"),
                                  HasSubstr("device_types"))));
  }
  EXPECT_THAT(Import(Cat("We have an NVIDIA H100\n", Uniform(2, "NV12"))).spec().assumptions,
              ElementsAre(HasSubstr("does not name the model")));
}

TEST(Imports, DeviceTypesGiveAnUnknownGpuItsFigures) {
  const TemporaryFolder folder;
  for (const std::string& contents : {Cat("GPU 0: NVIDIA H100 NVL\n", Uniform(2, "NV12")),
                                      Cat("<system>", CpuXml("a", "0x2321", 0, 0), "</system>")}) {
    const Topology host =
        LoadTopology(Cat(R"({"device_types": {"GPU": {"memory": "94GB", "flops": 8e14}}, "file": )",
                         JsonQuote(folder.Write("machine.txt", contents)), "}"));
    EXPECT_THAT(host.spec().possible_kinds, IsEmpty());
    EXPECT_EQ(host.device(1).figures.memory, 94'000'000'000);
  }
}

TEST(JaxDevices, RefusesAListThatIsCutShort) {
  std::string tpus = PrintAsJax(Topology::Preset("tpu-v5e-4"), 0);
  tpus.erase(tpus.rfind(']'));
  for (const std::string& cut : {tpus + "...]", tpus + "\u2026]", tpus,
                                 std::string("[CudaDevice(id=0), CudaDevice(id=1), ...]"),
                                 std::string("[..., CpuDevice(id=7)]")}) {
    EXPECT_THAT(ImportComplaint(cut), HasSubstr("cut short")) << cut;
  }
  EXPECT_EQ(Import(Cat("Loading... ", tpus, "] ...")).numbered().size(), 4);
}

}  // namespace
}  // namespace podsim
