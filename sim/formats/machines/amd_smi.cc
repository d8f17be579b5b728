// The tables that `rocm-smi --showtopo` and `amd-smi topology` print. Each is a square of GPUs
// under a title. rocm-smi calls them GPU0, GPU1..., and amd-smi by their PCI addresses.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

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

enum class AmdTableKind : uint8_t { kLinkType, kWeight, kHops, kBandwidth };

// In lower case, as the text is by now.
constexpr std::array<std::pair<std::string_view, AmdTableKind>, 8> kAmdTitles = {
    {{"link type between two gpus", AmdTableKind::kLinkType},
     {"link type table", AmdTableKind::kLinkType},
     {"weight between two gpus", AmdTableKind::kWeight},
     {"weight table", AmdTableKind::kWeight},
     {"hops between two gpus", AmdTableKind::kHops},
     {"hops table", AmdTableKind::kHops},
     {"= bandwidth =", AmdTableKind::kBandwidth},
     {"numa bw table", AmdTableKind::kBandwidth}}};
constexpr size_t kMostAmdGpus = 256;
// The driver's weight for each xGMI link of a route.
constexpr int kXgmiWeight = 15;
// What "hops" shows for a PCIe route within one NUMA node.
constexpr int kHopsWithinSocket = 2;

struct AmdTable {
  // That of its heading. The rows follow it.
  int line = 0;
  std::vector<std::string> gpus;
  std::vector<std::vector<std::string>> rows;
  std::vector<int> row_lines;
};

// "gpu3" or "0000:0c:00.0"
bool IsAmdGpuLabel(std::string_view word) {
  if (Consume(word, "gpu")) return ConsumeDigits(word) && word.empty();
  return word.size() == 12 && word[4] == ':' && word[7] == ':' && word[10] == '.';
}

class AmdTables {
 public:
  explicit AmdTables(const Printout& printout) : printout_(printout) {
    const std::string text = Lower(absl::StrReplaceAll(printout.text(), {{"|", " "}}));
    const std::vector<std::string_view> lines = Split(text, '\n');
    for (size_t line = 0; line < lines.size(); ++line) {
      ReadNumaNode(lines[line]);
      for (const auto& [title, kind] : kAmdTitles) {
        if (lines[line].find(title) != std::string_view::npos) ReadTable(kind, lines, line + 1);
      }
    }
  }

  bool empty() const { return tables_.empty(); }
  bool Has(AmdTableKind kind) const { return tables_.contains(kind); }
  int gpu_count() const { return static_cast<int>(tables_.begin()->second.gpus.size()); }

  // Whether xGMI joins two GPUs, perhaps by way of others.
  bool IsXgmi(int from, int to) const {
    if (!Has(AmdTableKind::kLinkType)) return LinksByBandwidth(from, to) > 0;
    const std::string& cell = CellOf(AmdTableKind::kLinkType, from, to);
    if (cell != "xgmi" && cell != "pcie") FailAt(AmdTableKind::kLinkType, from, to, "XGMI or PCIE");
    return cell == "xgmi";
  }

  // A cell has the least and the most MB/s, which are one link's and all links'. "0-0" is no link.
  int LinksByBandwidth(int from, int to) const {
    if (!Has(AmdTableKind::kBandwidth)) return 0;
    std::string_view cell = CellOf(AmdTableKind::kBandwidth, from, to);
    if (cell == "n/a") return 0;
    const std::optional<int64_t> least = ConsumeDigits(cell);
    const std::optional<int64_t> most = Consume(cell, "-") ? ParseInt(cell) : std::nullopt;
    if (!least || !most || *most < *least || *most > INT32_MAX)
      FailAt(AmdTableKind::kBandwidth, from, to, "a range such as 50000-100000");
    return *least == 0 ? 0 : static_cast<int>(*most / *least);
  }

  // Empty if there is no such table.
  std::optional<int64_t> NumberAt(AmdTableKind kind, int from, int to) const {
    if (!Has(kind)) return std::nullopt;
    const std::optional<int64_t> number = ParseInt(CellOf(kind, from, to));
    if (!number) FailAt(kind, from, to, "a whole number");
    return number;
  }

  bool SharesSocket(int from, int to) const {
    if (numa_nodes_.contains(from) && numa_nodes_.contains(to))
      return numa_nodes_.at(from) == numa_nodes_.at(to);
    return NumberAt(AmdTableKind::kHops, from, to).value_or(0) <= kHopsWithinSocket;
  }

 private:
  const std::string& CellOf(AmdTableKind kind, int from, int to) const {
    const AmdTable& table = tables_.at(kind);
    if (table.rows[from][to] != table.rows[to][from])
      FailAt(kind, to, from, Cat("what the row of GPU ", from, " has"));
    return table.rows[from][to];
  }

  [[noreturn]] void FailAt(AmdTableKind kind, int row, int column, std::string_view wanted) const {
    const AmdTable& table = tables_.at(kind);
    printout_.Fail(table.row_lines[row], Cat("the row of GPU ", row, " has ",
                                             Quoted(absl::AsciiStrToUpper(table.rows[row][column])),
                                             " for GPU ", column, ", where ", wanted, " belongs"));
  }

  // "GPU[2] : (Topology) Numa Node: 1"
  void ReadNumaNode(std::string_view line) {
    constexpr std::string_view kLabel = "gpu[";
    const size_t gpu_at = line.find(kLabel);
    if (gpu_at == std::string_view::npos || line.find("numa node:") == std::string_view::npos)
      return;
    std::string_view number = line.substr(gpu_at + kLabel.size());
    if (const std::optional<int64_t> gpu = ConsumeDigits(number))
      numa_nodes_[*gpu] = Trim(line.substr(line.rfind(':') + 1));
  }

  // A title counts only if a heading follows it, since prose may have the same words.
  void ReadTable(AmdTableKind kind, const std::vector<std::string_view>& lines, size_t next) {
    // The words of the next line that is not blank, less any prefix that a log gave it.
    const auto take_line = [&] {
      std::vector<std::string_view> words;
      while (words.empty() && next < lines.size()) {
        words = Words(lines[next]);
        ++next;
      }
      words.erase(words.begin(), std::ranges::find_if(words, IsAmdGpuLabel));
      return std::vector<std::string>(words.begin(), words.end());
    };
    AmdTable table{.gpus = take_line()};
    table.line = static_cast<int>(next);
    if (table.gpus.empty() || !std::ranges::all_of(table.gpus, IsAmdGpuLabel)) return;
    if (table.gpus.size() > kMostAmdGpus)
      printout_.Fail(table.line, Cat("there are more GPUs than the limit of ", kMostAmdGpus));
    for (const std::string& gpu : table.gpus) {
      const std::vector<std::string> words = take_line();
      if (words.size() != 1 + table.gpus.size() || words[0] != gpu) {
        printout_.Fail(
            static_cast<int>(next),
            Cat("the row of ", absl::AsciiStrToUpper(gpu), " belongs here, with ",
                Counted(std::ssize(table.gpus), "cell"), "; the table may be wrapped or cut off"));
      }
      table.rows.emplace_back(words.begin() + 1, words.end());
      table.row_lines.push_back(static_cast<int>(next));
    }
    for (const auto& [other_kind, other] : tables_) {
      const bool contradicts = other_kind == kind && other.rows != table.rows;
      if (other.gpus.size() == table.gpus.size() && !contradicts) continue;
      printout_.Fail(table.line, Cat("this table does not go with the one at line ", other.line,
                                     ". Keep one host's, and set 'hosts'."));
    }
    tables_.emplace(kind, std::move(table));
  }

  const Printout& printout_;
  std::map<AmdTableKind, AmdTable> tables_;
  std::map<int64_t, std::string> numa_nodes_;
};

void LayAmdPcie(const AmdTables& tables, const GpuModel& gpu, GpuHost& host) {
  std::vector<int> sockets;
  for (int number = 0; number < host.gpu_count(); ++number) {
    int neighbour = 0;
    while (neighbour < number && !tables.SharesSocket(neighbour, number)) ++neighbour;
    const bool is_first_of_socket = neighbour == number;
    const int socket = is_first_of_socket ? host.AddSocket() : sockets[neighbour];
    sockets.push_back(socket);
    host.AddPcie(GpuHost::Gpu(number), socket, gpu.pcie);
  }
}

// The link type is XGMI, and the hops 1, even where a route passes through other GPUs. Only the
// bandwidths or the weights tell which pairs are wired.
void LayXgmi(const AmdTables& tables, const GpuModel& gpu, Printout& printout, GpuHost& host) {
  std::vector<std::pair<int, int>> pairs;
  bool has_bandwidths = false;
  for (int from = 0; from < host.gpu_count(); ++from) {
    for (int to = from + 1; to < host.gpu_count(); ++to) {
      if (!tables.IsXgmi(from, to)) continue;
      pairs.emplace_back(from, to);
      has_bandwidths |= tables.LinksByBandwidth(from, to) > 0;
    }
  }
  if (!pairs.empty() && !has_bandwidths) {
    printout.Assume(
        "GPUs that are wired to each other are taken to have one xGMI link. The table of "
        "`rocm-smi --shownodesbw`, added to the file, gives their number.");
  }
  DisjointSets hives(host.gpu_count());
  for (const auto& [from, to] : pairs) {
    const int64_t weight = tables.NumberAt(AmdTableKind::kWeight, from, to).value_or(kXgmiWeight);
    const int links_by_weight = weight < 2 * kXgmiWeight ? 1 : 0;
    const int links = has_bandwidths ? tables.LinksByBandwidth(from, to) : links_by_weight;
    if (links == 0) continue;
    host.AddFabricLink(GpuHost::Gpu(from), GpuHost::Gpu(to), links * gpu.link_bandwidth);
    hives.Join(from, to);
  }
  for (const auto& [from, to] : pairs) {
    if (hives.Find(from) == hives.Find(to)) continue;
    printout.Fail(0, Cat("xGMI joins GPU ", from, " and GPU ", to,
                         ", but by no links that the tables show. podsim needs all the GPUs of "
                         "the host, and does not model partitioned ones."));
  }
}

}  // namespace

std::optional<TopologySpec> ImportAmdSmi(Printout& printout) {
  const AmdTables tables(printout);
  if (tables.empty()) return std::nullopt;
  printout.TakesOnly(GpuHostOptions(), "the output of rocm-smi or amd-smi");
  if (!tables.Has(AmdTableKind::kLinkType) && !tables.Has(AmdTableKind::kBandwidth)) {
    printout.Fail(0,
                  "this has no table of link types. Save the whole output of `rocm-smi "
                  "--showtopo` or `amd-smi topology`.");
  }
  const GpuModel* gpu = ChooseGpu(printout, {.is_amd = true});
  GpuHost host(std::vector(tables.gpu_count(), DeviceOfChosenGpu(*gpu, printout)));
  LayAmdPcie(tables, *gpu, host);
  LayXgmi(tables, *gpu, printout, host);
  return ClusterOf({host}, gpu, printout.options(), printout);
}

}  // namespace podsim
