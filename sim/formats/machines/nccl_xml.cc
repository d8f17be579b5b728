// The XML that NCCL and RCCL dump with NCCL_TOPO_DUMP_FILE, and read from NCCL_TOPO_FILE.
//
// Each <cpu> holds a tree of <pci> elements, whose leaves are GPUs and NICs. A first pass finds
// each host's GPUs and their models. A second lays the tree as PCIe links, and then the fabric from
// each GPU's <nvlink> or <xgmi> elements.

#include <algorithm>
#include <map>
#include <optional>
#include <pugixml.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/gpu_import.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

constexpr size_t kMostCpus = 1024;
constexpr size_t kMostPciDevices = 16384;
// For a model that podsim does not know.
constexpr double kUnknownPcie = 32e9;
constexpr double kUnknownNvLink = 25e9;
constexpr double kUnknownXgmi = 50e9;

// PCI class codes. The first three are prefixes.
constexpr std::string_view kNetworkClass = "0x02";
constexpr std::string_view kDisplayClass = "0x03";
constexpr std::string_view kAcceleratorClass = "0x12";
constexpr std::string_view kNvSwitchClass = "0x068000";
constexpr std::string_view kCpuBridgeClass = "0x068001";
constexpr std::string_view kAmdVendor = "0x1002";

std::string Attribute(pugi::xml_node node, const char* name) {
  return Lower(node.attribute(name).value());
}

bool IsGpu(pugi::xml_node pci) {
  return !pci.child("gpu").empty() || Attribute(pci, "class").starts_with(kDisplayClass) ||
         Attribute(pci, "class").starts_with(kAcceleratorClass);
}

bool IsAmd(pugi::xml_node pci) {
  return !pci.child("gpu").attribute("gcn").empty() || Attribute(pci, "vendor") == kAmdVendor;
}

// Empty where it is not given. RCCL's "sm" is a count of compute units.
std::string CapabilityOf(pugi::xml_node pci) {
  const int sm = IsAmd(pci) ? 0 : pci.child("gpu").attribute("sm").as_int();
  return sm > 0 ? Cat(sm / 10, ".", sm % 10) : "";
}

// NCCL gives a switch that the host cannot see on its PCI bus an address that is all f's.
bool LeadsToNvSwitch(pugi::xml_node link) {
  return Attribute(link, "tclass") == kNvSwitchClass ||
         Attribute(link, "target").starts_with("fffffff");
}

[[noreturn]] void FailAtElement(const Printout& printout, pugi::xml_node node,
                                const std::string& problem) {
  printout.Fail(printout.LineAt(printout.text().find('<') + node.offset_debug()), problem);
}

// The elements of one host. A dump has several where they share an NVLink fabric.
struct XmlHost {
  std::vector<pugi::xml_node> cpus;
  // Their <pci> elements, in the order of their numbers.
  std::vector<pugi::xml_node> gpus;
};

class XmlHostFinder {
 public:
  explicit XmlHostFinder(Printout& printout) : printout_(printout) {}

  // In the order of their ranks. Each has a GPU.
  std::vector<XmlHost> Find(pugi::xml_node system) && {
    std::map<std::string, size_t> numbers;
    std::vector<XmlHost> hosts;
    size_t cpu_count = 0;
    for (const pugi::xml_node cpu : system.children("cpu")) {
      ++cpu_count;
      if (cpu_count > kMostCpus)
        FailAtElement(printout_, cpu, Cat("there are more CPUs than the limit of ", kMostCpus));
      const size_t number =
          numbers.try_emplace(Attribute(cpu, "host_hash"), numbers.size()).first->second;
      hosts.resize(numbers.size());
      hosts[number].cpus.push_back(cpu);
      FindGpus(cpu, 0, hosts[number]);
    }
    std::erase_if(hosts, [](const XmlHost& host) { return host.gpus.empty(); });
    if (hosts.empty()) FailWithoutGpus(system);
    if (unclassed_ > 0)
      printout_.Assume(Cat(Counted(unclassed_, "PCI device"), " with no class is left out."));
    const auto number_of = [](pugi::xml_node pci) { return pci.child("gpu").attribute("dev"); };
    for (XmlHost& host : hosts) {
      if (std::ranges::any_of(host.gpus, [&](auto pci) { return number_of(pci).empty(); }))
        continue;
      std::ranges::stable_sort(host.gpus, {}, [&](auto pci) { return number_of(pci).as_int(); });
    }
    std::ranges::stable_sort(hosts, {}, [](const XmlHost& host) {
      return host.gpus[0].child("gpu").attribute("rank").as_int();
    });
    return hosts;
  }

 private:
  void FindGpus(pugi::xml_node parent, int depth, XmlHost& host) {
    if (depth > limits::kNesting) {
      FailAtElement(printout_, parent,
                    Cat("the elements nest deeper than the limit of ", limits::kNesting));
    }
    for (const pugi::xml_node pci : parent.children("pci")) {
      ++pci_count_;
      if (pci_count_ > kMostPciDevices) {
        FailAtElement(printout_, pci,
                      Cat("there are more PCI devices than the limit of ", kMostPciDevices));
      }
      if (IsGpu(pci)) {
        host.gpus.push_back(pci);
      } else if (pci.attribute("class").empty() && pci.first_child().empty()) {
        ++unclassed_;
      } else {
        FindGpus(pci, depth + 1, host);
      }
    }
  }

  [[noreturn]] void FailWithoutGpus(pugi::xml_node system) const {
    if (unclassed_ == 0) FailAtElement(printout_, system, "this file lists no GPU");
    FailAtElement(printout_, system,
                  Cat("this file gives ", unclassed_,
                      " PCI devices by address alone, with no class, so it does not say which are "
                      "GPUs and which are NICs. NCCL finds that out as it runs: save what it "
                      "writes with NCCL_TOPO_DUMP_FILE."));
  }

  Printout& printout_;
  size_t pci_count_ = 0;
  int unclassed_ = 0;
};

GpuEvidence EvidenceOf(pugi::xml_node pci, const XmlHost& host) {
  GpuEvidence evidence{.is_amd = IsAmd(pci),
                       .compute_capability = CapabilityOf(pci),
                       .gpus_on_host = static_cast<int>(host.gpus.size())};
  constexpr int kMostCounted = 1000;
  for (const pugi::xml_node link : pci.child("gpu").children("nvlink")) {
    const int count = std::clamp(link.attribute("count").as_int(), 0, kMostCounted);
    evidence.nvlinks = std::min(kMostCounted, evidence.nvlinks + count);
    evidence.is_on_nvswitch |= LeadsToNvSwitch(link);
  }
  return evidence;
}

// A PCI id settles the model, so one that podsim does not know gives null, and no look-alike.
const GpuModel* ModelOf(pugi::xml_node pci, const XmlHost& host, Printout& printout) {
  const std::string id = Attribute(pci, "device");
  const bool has_id = !id.empty() && id != "0x0000";
  if (has_id && !printout.options().gpu) return GpuCatalog::Get().OfPciId(id);
  GpuEvidence evidence = EvidenceOf(pci, host);
  evidence.is_on_nvswitch |= printout.options().nvswitch == true;
  return ChooseGpu(printout, evidence);
}

DeviceSpec DeviceOfUnknownModel(pugi::xml_node pci, Printout& printout) {
  std::vector<std::string> words = {IsAmd(pci) ? "AMD GPU" : "NVIDIA GPU",
                                    Attribute(pci.child("gpu"), "gcn"), Attribute(pci, "device")};
  std::erase(words, "");
  const std::string kind = Join(words, " ");
  printout.LeaveOpen({kind}, "a typical GPU");
  return {.kind = kind, .compute_capability = CapabilityOf(pci)};
}

class XmlHostBuilder {
 public:
  // `models` and `host` have the GPUs of `xml`.
  XmlHostBuilder(const XmlHost& xml, std::vector<const GpuModel*> models, GpuHost host,
                 Printout& printout)
      : xml_(xml), models_(std::move(models)), host_(std::move(host)), printout_(printout) {}

  GpuHost Build() && {
    for (const pugi::xml_node cpu : xml_.cpus) LayPcie(cpu, host_.AddSocket());
    const std::map<std::pair<int, int>, double> rates = FabricRates();
    if (rates.empty()) {
      JoinGpusWithoutLinks();
    } else if (printout_.options().nvswitch) {
      printout_.Fail(0, "this file lists its GPUs' links, so it takes no option 'nvswitch'");
    }
    // Both ends list a link between two GPUs.
    for (const auto& [ends, rate] : rates) {
      if (ends.first < ends.second || !rates.contains({ends.second, ends.first}))
        host_.AddFabricLink(ends.first, ends.second, rate);
    }
    return std::move(host_);
  }

 private:
  // Generations 1 and 2 spend two bits in ten on their encoding, and later ones next to none.
  double PcieRate(pugi::xml_node pci) {
    constexpr double kGen2Gigatransfers = 5;
    constexpr double kMostGigatransfers = 1000;
    const double transfers = pci.attribute("link_speed").as_double();
    const int lanes = pci.attribute("link_width").as_int();
    const bool has_speed = transfers >= 1 && transfers <= kMostGigatransfers && lanes > 0;
    const int bits_for_byte = transfers <= kGen2Gigatransfers ? 10 : 8;
    if (has_speed) return transfers * 1e9 * lanes / bits_for_byte;
    const double usual = models_[0] == nullptr ? kUnknownPcie : models_[0]->pcie;
    printout_.Assume(
        Cat("A PCIe link with no speed is taken to carry ", FormatBandwidth(usual), "."));
    return usual;
  }

  // NCCL lists a port that has no place on the PCI bus under every CPU, and it counts once. Empty
  // if all the NIC's ports have been met before.
  std::optional<double> RateOfNewPorts(pugi::xml_node nic) {
    bool has_new_port = nic.child("net").empty();
    double megabits = 0;
    for (const pugi::xml_node net : nic.children("net")) {
      const std::string port =
          Cat(Attribute(net, "name"), " ", Attribute(net, "dev"), " ", Attribute(net, "port"));
      const bool is_met_before = !Trim(port).empty() && ports_.contains(port);
      if (is_met_before) continue;
      ports_.insert(port);
      has_new_port = true;
      megabits += std::max(0, net.attribute("speed").as_int());
    }
    if (!has_new_port) return std::nullopt;
    if (megabits > 0 && !printout_.options().nic_bandwidth) return megabits * 1e6 / 8;
    return ChooseNicBandwidth(printout_, models_[0]);
  }

  // A <c2c> joins a GPU to its CPU in place of PCIe, with `count` links of `bw` MB/s.
  double HostRate(pugi::xml_node pci) {
    const pugi::xml_node c2c = pci.child("gpu").child("c2c");
    const double rate = 1e6 * c2c.attribute("bw").as_int() * c2c.attribute("count").as_int();
    return rate > 0 ? rate : PcieRate(pci);
  }

  void LayPcie(pugi::xml_node parent, int node) {
    for (const pugi::xml_node child : parent.children()) {
      const std::string_view tag = child.name();
      if (tag == "nic") {
        if (const std::optional<double> rate = RateOfNewPorts(child))
          host_.AddPcie(host_.AddNic(*rate), node, *rate);
      } else if (tag != "pci") {
        continue;
      } else if (IsGpu(child)) {
        host_.AddPcie(NodeOf(std::ranges::find(xml_.gpus, child)), node, HostRate(child));
      } else if (!child.child("nic").empty() ||
                 Attribute(child, "class").starts_with(kNetworkClass)) {
        if (const std::optional<double> rate = RateOfNewPorts(child.child("nic")))
          host_.AddPcie(host_.AddNic(*rate), node, PcieRate(child));
      } else if (!child.child("pci").empty()) {
        const int bridge = host_.AddBridge();
        host_.AddPcie(bridge, node, PcieRate(child));
        LayPcie(child, bridge);
      }
    }
  }

  int NodeOf(std::vector<pugi::xml_node>::const_iterator gpu) const {
    PODSIM_CHECK(gpu != xml_.gpus.end());
    return GpuHost::Gpu(static_cast<int>(gpu - xml_.gpus.begin()));
  }

  // The node at the far end of an <nvlink> or <xgmi>, if it is in the file.
  std::optional<int> TargetOf(pugi::xml_node link) const {
    if (LeadsToNvSwitch(link)) return GpuHost::kNvSwitch;
    if (Attribute(link, "tclass") == kCpuBridgeClass) return GpuHost::kCpu;
    const auto peer = std::ranges::find_if(xml_.gpus, [&](pugi::xml_node pci) {
      return Attribute(pci, "busid") == Attribute(link, "target");
    });
    return peer == xml_.gpus.end() ? std::nullopt : std::optional(NodeOf(peer));
  }

  // Of one link. An unknown model has those of its generation.
  double LinkRate(int gpu) const {
    if (models_[gpu] != nullptr && models_[gpu]->links > 0) return models_[gpu]->link_bandwidth;
    if (IsAmd(xml_.gpus[gpu])) return kUnknownXgmi;
    for (const GpuModel& model : GpuCatalog::Get().gpus) {
      const bool is_alike = model.compute_capability == CapabilityOf(xml_.gpus[gpu]);
      if (is_alike && !model.is_amd() && model.links > 0) return model.link_bandwidth;
    }
    return kUnknownNvLink;
  }

  // By the nodes at the two ends.
  std::map<std::pair<int, int>, double> FabricRates() {
    std::map<std::pair<int, int>, double> rates;
    for (int gpu = 0; gpu < host_.gpu_count(); ++gpu) {
      for (const pugi::xml_node link : xml_.gpus[gpu].child("gpu").children()) {
        const std::string_view tag = link.name();
        if (tag != "xgmi" && tag != "nvlink") continue;
        const int count = link.attribute("count").as_int();
        if (count < 1) FailAtElement(printout_, link, "a link needs a count of 1 or more");
        const std::optional<int> target = TargetOf(link);
        if (!target || *target == GpuHost::Gpu(gpu)) {
          printout_.Assume(Cat("Links that lead to ",
                               target ? "their own GPU" : "no device in the file",
                               " say nothing of the wiring, and are left out."));
          continue;
        }
        rates[{GpuHost::Gpu(gpu), *target}] += count * LinkRate(gpu);
      }
    }
    return rates;
  }

  // A dump has a <gpu> for each GPU, with all its links. A cloud's NCCL_TOPO_FILE has only the PCI
  // tree, and leaves NCCL to find the links.
  void JoinGpusWithoutLinks() {
    const bool is_dump = !xml_.gpus[0].child("gpu").empty();
    const bool is_asked = printout_.options().nvswitch.has_value();
    if (models_[0] == nullptr && printout_.options().nvswitch == true)
      printout_.Fail(0, "'nvswitch' needs a model that podsim knows; set 'gpu'");
    if (models_[0] != nullptr && (is_asked || !is_dump)) {
      LayUnlistedFabric(*models_[0], printout_, host_);
    } else if (!is_asked && host_.gpu_count() > 1) {
      printout_.Assume(
          "The file has no links between GPUs, so they are joined by PCIe alone. If they share an "
          "NVSwitch, set 'nvswitch'.");
    }
  }

  const XmlHost& xml_;
  std::vector<const GpuModel*> models_;
  GpuHost host_;
  Printout& printout_;
  std::set<std::string> ports_;
};

TopologySpec ImportSystem(pugi::xml_node system, Printout& printout) {
  std::vector<GpuHost> hosts;
  const GpuModel* first_model = nullptr;
  for (const XmlHost& xml : XmlHostFinder(printout).Find(system)) {
    std::vector<const GpuModel*> models;
    std::vector<DeviceSpec> gpus;
    for (const pugi::xml_node pci : xml.gpus) {
      const GpuModel* model = ModelOf(pci, xml, printout);
      models.push_back(model);
      gpus.push_back(model == nullptr ? DeviceOfUnknownModel(pci, printout) : DeviceOf(*model));
    }
    if (hosts.empty()) first_model = models[0];
    hosts.push_back(
        XmlHostBuilder(xml, std::move(models), GpuHost(std::move(gpus)), printout).Build());
  }
  return ClusterOf(std::move(hosts), first_model, printout.options(), printout);
}

}  // namespace

std::optional<TopologySpec> ImportNcclXml(Printout& printout) {
  const std::string& text = printout.text();
  const bool is_system = text.find("<system") != std::string::npos;
  if (!is_system && !Trim(text).starts_with("<?xml") && !Trim(text).starts_with("<graphs") &&
      ExtensionOf(printout.file()) != ".xml")
    return std::nullopt;
  const size_t start = std::min(text.size(), text.find('<'));
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(
      text.data() + start, text.size() - start, pugi::parse_default, pugi::encoding_utf8);
  if (!parsed)
    printout.Fail(printout.LineAt(start + parsed.offset),
                  Cat("this is not well-formed XML: ", Lower(parsed.description())));
  const std::string_view root = document.document_element().name();
  if (root == "graphs")
    printout.Fail(0,
                  "this is NCCL's dump of the rings and trees that it chose "
                  "(NCCL_GRAPH_DUMP_FILE). Save its topology, with NCCL_TOPO_DUMP_FILE.");
  if (root == "topology")
    printout.Fail(0, "this is hwloc's XML. podsim reads NCCL's, which NCCL_TOPO_DUMP_FILE saves.");
  if (root != "system")
    printout.Fail(0, Cat("NCCL's topology starts with <system>, and this XML with <",
                         Shortened(root, 40), ">"));
  printout.TakesOnly(GpuHostOptions({"nvswitch"}), "NCCL's topology XML");
  return ImportSystem(document.document_element(), printout);
}

}  // namespace podsim
