// Lays a host as `nvidia-smi topo -m` shows it.
//
// The tree is rebuilt from the top. Devices whose paths stay within a NUMA node share a socket, and
// those whose paths cross only bridges share a bridge. NVLinks are laid as they are shown, unless
// they add up to more than a GPU has, which only a switch explains.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "podsim/sim/base/support/disjoint_sets.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/gpu_import.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/formats/machines/nvidia_smi_matrix.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// A part of the PCIe tree.
enum class PcieLevel : uint8_t { kSocket, kOuterBridge, kInnerBridge };

bool StaysWithin(SmiPath path, PcieLevel level) {
  switch (path) {
    case SmiPath::kSelf:
    case SmiPath::kOneBridge:
      return true;
    case SmiPath::kBridges:
      return level != PcieLevel::kInnerBridge;
    case SmiPath::kHostBridge:
    case SmiPath::kNumaNode:
      return level == PcieLevel::kSocket;
    case SmiPath::kSystem:
    case SmiPath::kNvLink:
      break;
  }
  return false;
}

constexpr int kMostNvLinks = 18;

// For each column, the first column that shares that part of the tree with it.
std::vector<int> GroupsWithin(const SmiMatrix& matrix, PcieLevel level) {
  const auto affinity = [&](int gpu) {
    return matrix.cpu_affinity.contains(gpu) ? matrix.cpu_affinity.at(gpu) : "";
  };
  DisjointSets sets(matrix.names.size());
  for (const auto& [row, cells] : matrix.rows) {
    for (int column = 0; column < matrix.size(); ++column) {
      // NVLink hides the PCIe path, but the CPU affinity still tells the socket.
      const bool shares_socket = level == PcieLevel::kSocket &&
                                 cells[column].path == SmiPath::kNvLink &&
                                 affinity(row) == affinity(column);
      if (StaysWithin(cells[column].path, level) || shares_socket) sets.Join(row, column);
    }
  }
  std::vector<int> groups;
  for (int column = 0; column < matrix.size(); ++column) groups.push_back(sets.Find(column));
  return groups;
}

void LayPcie(const SmiMatrix& matrix, const GpuModel& gpu, Printout& printout, GpuHost& host) {
  // By column: the lowest node so far that it hangs from.
  std::vector<int> parents;
  std::vector<int> outer = GroupsWithin(matrix, PcieLevel::kSocket);
  for (int column = 0; column < matrix.size(); ++column) {
    const bool is_first_of_socket = outer[column] == column;
    const int socket = is_first_of_socket ? host.AddSocket() : parents[outer[column]];
    parents.push_back(socket);
  }
  for (const PcieLevel level : {PcieLevel::kOuterBridge, PcieLevel::kInnerBridge}) {
    const std::vector<int> groups = GroupsWithin(matrix, level);
    for (int first = 0; first < matrix.size(); ++first) {
      const auto size = std::ranges::count(groups, first);
      const bool has_bridge_already =
          level == PcieLevel::kInnerBridge && size == std::ranges::count(outer, outer[first]);
      if (size < 2 || has_bridge_already) continue;
      const int bridge = host.AddBridge();
      host.AddPcie(bridge, parents[first], gpu.pcie);
      for (int column = first; column < matrix.size(); ++column) {
        if (groups[column] == first) parents[column] = bridge;
      }
    }
    outer = groups;
  }
  for (int column = 0; column < matrix.gpus; ++column)
    host.AddPcie(GpuHost::Gpu(column), parents[column], gpu.pcie);
  for (int column = matrix.gpus; column < matrix.size(); ++column) {
    const int nic = host.AddNic(ChooseNicBandwidth(printout, &gpu));
    host.AddPcie(nic, parents[column], gpu.pcie);
  }
}

// GPUs that NVLink joins, directly or by way of others.
struct NvLinkDomain {
  std::vector<int> gpus;
  bool has_switch = false;
};

// Through a switch, each peer is shown with all of a GPU's links.
int NvLinksOf(const SmiMatrix& matrix, int gpu, bool has_switch) {
  int links = 0;
  for (int peer = 0; peer < matrix.gpus; ++peer) {
    const int shown = matrix.rows.at(gpu)[peer].nvlinks;
    links = has_switch ? std::max(links, shown) : links + shown;
  }
  return links;
}

// A domain has a switch if every GPU in it reaches every other, and one shows more links in all
// than it could have. Each is judged alone, since a GPU that lost its links leaves the others
// theirs.
std::vector<NvLinkDomain> NvLinkDomains(const SmiMatrix& matrix, int possible_links) {
  DisjointSets sets(matrix.gpus);
  for (int from = 0; from < matrix.gpus; ++from) {
    for (int to = 0; to < from; ++to) {
      if (matrix.rows.at(from)[to].nvlinks > 0) sets.Join(from, to);
    }
  }
  std::vector<NvLinkDomain> domains(matrix.gpus);
  for (int gpu = 0; gpu < matrix.gpus; ++gpu) domains[sets.Find(gpu)].gpus.push_back(gpu);
  std::erase_if(domains, [](const NvLinkDomain& domain) { return domain.gpus.size() < 2; });
  for (NvLinkDomain& domain : domains) {
    bool is_complete = true;
    bool has_too_many = false;
    for (const int from : domain.gpus) {
      for (const int to : domain.gpus)
        is_complete &= from == to || matrix.rows.at(from)[to].nvlinks > 0;
      has_too_many |= NvLinksOf(matrix, from, /*has_switch=*/false) > possible_links;
    }
    domain.has_switch = is_complete && has_too_many;
  }
  return domains;
}

void LayNvLinks(const SmiMatrix& matrix, const std::vector<NvLinkDomain>& domains,
                const GpuModel& gpu, GpuHost& host) {
  // A rack's GPUs have links only to its switches, however few of them a table shows.
  const bool is_tray = IsRackModel(&gpu);
  if (is_tray && matrix.gpus == 1)
    host.AddFabricLink(GpuHost::Gpu(0), GpuHost::kNvSwitch, gpu.links * gpu.link_bandwidth);
  bool has_first_switch = false;
  for (const NvLinkDomain& domain : domains) {
    if (domain.has_switch || is_tray) {
      const int nvswitch = has_first_switch ? host.AddLocalNvSwitch() : GpuHost::kNvSwitch;
      has_first_switch = true;
      for (const int from : domain.gpus) {
        const int links = NvLinksOf(matrix, from, /*has_switch=*/true);
        host.AddFabricLink(GpuHost::Gpu(from), nvswitch, links * gpu.link_bandwidth);
      }
      continue;
    }
    for (const int from : domain.gpus) {
      for (const int to : domain.gpus) {
        const int links = matrix.rows.at(from)[to].nvlinks;
        if (from < to && links > 0)
          host.AddFabricLink(GpuHost::Gpu(from), GpuHost::Gpu(to), links * gpu.link_bandwidth);
      }
    }
  }
}

}  // namespace

std::optional<TopologySpec> ImportNvidiaSmi(Printout& printout) {
  const std::optional<SmiMatrix> matrix = FindSmiMatrix(printout);
  if (!matrix) return std::nullopt;
  printout.TakesOnly(GpuHostOptions(), "the output of `nvidia-smi topo -m`");

  const GpuModel* named = NamedGpu(printout, /*is_amd=*/false);
  const int possible_links = named == nullptr ? kMostNvLinks : named->links;
  const std::vector<NvLinkDomain> domains = NvLinkDomains(*matrix, possible_links);
  GpuEvidence evidence{.gpus_on_host = matrix->gpus};
  for (const NvLinkDomain& domain : domains) {
    evidence.is_on_nvswitch |= domain.has_switch;
    for (const int gpu : domain.gpus)
      evidence.nvlinks = std::max(evidence.nvlinks, NvLinksOf(*matrix, gpu, domain.has_switch));
  }
  const GpuModel* gpu = ChooseGpu(printout, evidence);
  if (gpu == nullptr || evidence.nvlinks > possible_links) {
    printout.Fail(0, Cat("a GPU here has ", evidence.nvlinks, " NVLinks, but ",
                         named == nullptr ? "no known model has more than "
                                          : Cat("the ", named->names[0], " has "),
                         possible_links));
  }
  GpuHost host(std::vector(matrix->gpus, DeviceOfChosenGpu(*gpu, printout)));
  LayPcie(*matrix, *gpu, printout, host);
  LayNvLinks(*matrix, domains, *gpu, host);
  return ClusterOf({host}, gpu, printout.options(), printout);
}

}  // namespace podsim
