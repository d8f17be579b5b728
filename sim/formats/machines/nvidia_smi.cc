// The matrix that `nvidia-smi topo -m` prints.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/types/span.h"

#include "podsim/sim/base/support/disjoint_sets.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/gpu_import.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// What a path crosses, from the least to the most.
enum class Path : uint8_t { kSelf, kOneBridge, kBridges, kHostBridge, kNumaNode, kSystem, kNvLink };

struct Cell {
  Path path = Path::kSelf;
  int nvlinks = 0;

  bool operator==(const Cell&) const = default;
};

// The GPUs come first, and then the NICs.
struct Matrix {
  int gpus = 0;
  std::vector<std::string> names;
  // A paste may lack the rows of the NICs. The GPUs' rows hold what matters of them.
  std::map<int, std::vector<Cell>> rows;
  std::map<int, std::string> cpu_affinity;

  int size() const { return static_cast<int>(names.size()); }
  bool operator==(const Matrix&) const = default;
};

constexpr int kMostColumns = 256;
constexpr int kMostNvLinks = 18;

// The text is in lower case by now.
bool IsGpuName(std::string_view word) {
  return Consume(word, "gpu") && ConsumeDigits(word) && word.empty();
}

std::optional<Cell> ReadCell(std::string_view word) {
  // Drivers before 2017 print SOC for SYS.
  static const std::map<std::string_view, Path> kPaths = {
      {"x", Path::kSelf},         {"pix", Path::kOneBridge}, {"pxb", Path::kBridges},
      {"phb", Path::kHostBridge}, {"node", Path::kNumaNode}, {"sys", Path::kSystem},
      {"soc", Path::kSystem}};
  if (const auto found = kPaths.find(word); found != kPaths.end()) return Cell{found->second};
  const int64_t links = Consume(word, "nv") ? ParseInt(word).value_or(0) : 0;
  if (links < 1 || links > 1000) return std::nullopt;
  return Cell{Path::kNvLink, static_cast<int>(links)};
}

// The columns of a heading; none if the line is no heading.
Matrix ReadHeading(const std::vector<std::string_view>& words) {
  Matrix matrix;
  auto word = std::find_if(words.begin(), words.end(), IsGpuName);
  for (; word != words.end() && *word != "cpu" && *word != "numa" && *word != "gpu"; ++word) {
    if (*word == "x") return {};
    matrix.gpus += IsGpuName(*word) ? 1 : 0;
    matrix.names.emplace_back(*word);
  }
  return matrix;
}

void ReadRow(absl::Span<const std::string_view> words, int row, int line, const Printout& printout,
             Matrix& matrix) {
  const std::string name = absl::AsciiStrToUpper(matrix.names[row]);
  std::vector<Cell> cells;
  for (const std::string_view word : words.first(std::min(words.size(), matrix.names.size()))) {
    for (const std::string_view status : {"ok", "ns", "cns", "gns", "tns", "u", "dr"}) {
      if (word == status)
        printout.Fail(
            line,
            "this is the output of `nvidia-smi topo -p2p`, which says whether GPUs can reach each "
            "other, and not by which links. Save the output of `nvidia-smi topo -m`.");
    }
    const std::optional<Cell> cell = ReadCell(word);
    if (!cell)
      printout.Fail(line,
                    Cat("the row of ", name, " has ", Quoted(absl::AsciiStrToUpper(ToAbsl(word))),
                        " in column ", cells.size() + 1, " of ", matrix.size(),
                        ", where X, NV#, PIX, PXB, PHB, NODE or SYS belongs"));
    if ((cell->path == Path::kSelf) != (std::ssize(cells) == row))
      printout.Fail(line, Cat("the row of ", name, " must have its one X in its own column"));
    cells.push_back(*cell);
  }
  if (cells.size() < matrix.names.size()) {
    printout.Fail(line, Cat("the row of ", name, " has ", cells.size(), " of ", matrix.size(),
                            " cells; the line may be wrapped or cut off"));
  }
  for (const auto& [other, others] : matrix.rows) {
    if (others[row] != cells[other])
      printout.Fail(line, Cat("the rows of ", absl::AsciiStrToUpper(matrix.names[other]), " and ",
                              name, " disagree about the path between them"));
  }
  if (row < matrix.gpus && words.size() > cells.size())
    matrix.cpu_affinity[row] = words[cells.size()];
  matrix.rows[row] = std::move(cells);
}

// A heading counts only if a row of its first GPU follows, since logs speak of GPU0 elsewhere too.
std::optional<Matrix> FindMatrix(const Printout& printout) {
  const std::string text = Lower(absl::StrReplaceAll(printout.text(), {{"|", " "}}));
  std::vector<std::pair<int, Matrix>> found;
  std::pair<int, Matrix> heading;
  int line = 0;
  for (const std::string_view content : Split(text, '\n')) {
    ++line;
    const std::vector<std::string_view> words = Words(content);
    const auto first = std::find_if(words.begin(), words.end(), IsGpuName);
    if (Matrix columns = ReadHeading(words);
        columns.gpus > 0 && (first + 1 == words.end() || !ReadCell(first[1]))) {
      heading = {line, std::move(columns)};
      continue;
    }
    if (heading.second.gpus > 0 && first != words.end() && *first == heading.second.names[0]) {
      if (heading.second.size() > kMostColumns)
        printout.Fail(heading.first,
                      Cat("there are more columns than the limit of ", kMostColumns));
      found.push_back(std::exchange(heading, {}));
    }
    if (found.empty()) continue;
    Matrix& matrix = found.back().second;
    const auto name =
        std::find_first_of(words.begin(), words.end(), matrix.names.begin(), matrix.names.end());
    if (name == words.end() || name + 1 == words.end()) continue;
    const int row = static_cast<int>(std::find(matrix.names.begin(), matrix.names.end(), *name) -
                                     matrix.names.begin());
    if (!matrix.rows.contains(row))
      ReadRow({&name[1], static_cast<size_t>(words.end() - name - 1)}, row, line, printout, matrix);
  }
  for (const auto& [start, matrix] : found) {
    for (int gpu = 0; gpu < matrix.gpus; ++gpu) {
      if (!IsGpuName(matrix.names[gpu]))
        printout.Fail(start, "the GPUs' columns must come before the others");
      if (!matrix.rows.contains(gpu))
        printout.Fail(start, Cat("this table has no row for ",
                                 absl::AsciiStrToUpper(matrix.names[gpu]), "; it may be cut off"));
    }
    if (matrix != found[0].second)
      printout.Fail(start, Cat("this table differs from the one at line ", found[0].first,
                               ". Keep one host's, and set 'hosts'."));
  }
  return found.empty() ? std::nullopt : std::optional(std::move(found[0].second));
}

// The columns, grouped so that no path within a group crosses more than `most`.
std::vector<int> GroupsWithin(const Matrix& matrix, Path most) {
  const auto affinity = [&](int gpu) {
    return matrix.cpu_affinity.contains(gpu) ? matrix.cpu_affinity.at(gpu) : "";
  };
  DisjointSets sets(matrix.names.size());
  for (const auto& [row, cells] : matrix.rows) {
    for (int column = 0; column < matrix.size(); ++column) {
      // NVLink hides the PCIe path, but the CPU affinity still tells the socket.
      const bool shares_socket = most == Path::kNumaNode && cells[column].path == Path::kNvLink &&
                                 affinity(row) == affinity(column);
      if (cells[column].path <= most || shares_socket) sets.Join(row, column);
    }
  }
  std::vector<int> groups;
  for (int column = 0; column < matrix.size(); ++column) groups.push_back(sets.Find(column));
  return groups;
}

void LayPcie(const Matrix& matrix, const GpuModel& gpu, Printout& printout, GpuHost& host) {
  std::vector<int> parents(matrix.size());
  std::vector<int> outer = GroupsWithin(matrix, Path::kNumaNode);
  for (int i = 0; i < matrix.size(); ++i)
    parents[i] = outer[i] == i ? host.AddSocket() : parents[outer[i]];
  for (const Path level : {Path::kBridges, Path::kOneBridge}) {
    const std::vector<int> groups = GroupsWithin(matrix, level);
    for (int first = 0; first < matrix.size(); ++first) {
      const auto size = std::count(groups.begin(), groups.end(), first);
      if (size < 2 || (level == Path::kOneBridge &&
                       size == std::count(outer.begin(), outer.end(), outer[first])))
        continue;
      const int bridge = host.AddBridge();
      host.AddPcie(bridge, parents[first], gpu.pcie);
      for (int i = first; i < matrix.size(); ++i)
        parents[i] = groups[i] == first ? bridge : parents[i];
    }
    outer = groups;
  }
  for (int i = 0; i < matrix.size(); ++i) {
    host.AddPcie(
        i < matrix.gpus ? GpuHost::Gpu(i) : host.AddNic(ChooseNicBandwidth(printout, &gpu)),
        parents[i], gpu.pcie);
  }
}

// GPUs that NVLink joins, directly or by way of others.
struct NvLinkDomain {
  std::vector<int> gpus;
  bool has_switch = false;
};

// Through a switch, each peer is shown with all of a GPU's links.
int NvLinksOf(const Matrix& matrix, int gpu, bool has_switch) {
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
std::vector<NvLinkDomain> NvLinkDomains(const Matrix& matrix, int possible_links) {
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

void LayNvLinks(const Matrix& matrix, const std::vector<NvLinkDomain>& domains, const GpuModel& gpu,
                GpuHost& host) {
  // A rack's GPUs have links only to its switches, however few of them a table shows.
  const bool is_tray = IsRackModel(&gpu);
  if (is_tray && matrix.gpus == 1)
    host.AddFabricLink(GpuHost::Gpu(0), GpuHost::kNvSwitch, gpu.links * gpu.link_bandwidth);
  int switches = 0;
  for (const NvLinkDomain& domain : domains) {
    if (domain.has_switch || is_tray) {
      const int nvswitch = switches++ == 0 ? GpuHost::kNvSwitch : host.AddLocalNvSwitch();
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
  const std::optional<Matrix> matrix = FindMatrix(printout);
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
  GpuHost host(std::vector(matrix->gpus, DeviceOf(*gpu)));
  LayPcie(*matrix, *gpu, printout, host);
  LayNvLinks(*matrix, domains, *gpu, host);
  return ClusterOf({host}, gpu, printout.options(), printout);
}

}  // namespace podsim
