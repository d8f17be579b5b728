#include "podsim/sim/formats/machines/nvidia_smi_matrix.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/types/span.h"

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

constexpr int kMostColumns = 256;

// The text is in lower case by now.
bool IsGpuName(std::string_view word) {
  return Consume(word, "gpu") && ConsumeDigits(word) && word.empty();
}

std::optional<SmiCell> ReadCell(std::string_view word) {
  // Drivers before 2017 print SOC for SYS.
  static const std::map<std::string_view, SmiPath> kPaths = {
      {"x", SmiPath::kSelf},         {"pix", SmiPath::kOneBridge}, {"pxb", SmiPath::kBridges},
      {"phb", SmiPath::kHostBridge}, {"node", SmiPath::kNumaNode}, {"sys", SmiPath::kSystem},
      {"soc", SmiPath::kSystem}};
  if (const auto found = kPaths.find(word); found != kPaths.end()) return SmiCell{found->second};
  const int64_t links = Consume(word, "nv") ? ParseInt(word).value_or(0) : 0;
  constexpr int kMostInCell = 1000;
  if (links < 1 || links > kMostInCell) return std::nullopt;
  return SmiCell{SmiPath::kNvLink, static_cast<int>(links)};
}

bool IsPeerToPeerStatus(std::string_view word) {
  constexpr auto kStatuses =
      std::to_array<std::string_view>({"ok", "ns", "cns", "gns", "tns", "u", "dr"});
  return std::ranges::count(kStatuses, word) > 0;
}

// The columns of a heading; none if the line is no heading.
SmiMatrix ReadHeading(const std::vector<std::string_view>& words) {
  SmiMatrix matrix;
  auto word = std::find_if(words.begin(), words.end(), IsGpuName);
  for (; word != words.end() && *word != "cpu" && *word != "numa" && *word != "gpu"; ++word) {
    if (*word == "x") return {};
    matrix.gpus += IsGpuName(*word) ? 1 : 0;
    matrix.names.emplace_back(*word);
  }
  return matrix;
}

void ReadRow(absl::Span<const std::string_view> words, int row, int line, const Printout& printout,
             SmiMatrix& matrix) {
  const std::string name = absl::AsciiStrToUpper(matrix.names[row]);
  std::vector<SmiCell> cells;
  for (const std::string_view word : words.first(std::min(words.size(), matrix.names.size()))) {
    if (IsPeerToPeerStatus(word)) {
      printout.Fail(
          line,
          "this is the output of `nvidia-smi topo -p2p`, which says whether GPUs can reach each "
          "other, and not by which links. Save the output of `nvidia-smi topo -m`.");
    }
    const std::optional<SmiCell> cell = ReadCell(word);
    if (!cell)
      printout.Fail(line,
                    Cat("the row of ", name, " has ", Quoted(absl::AsciiStrToUpper(ToAbsl(word))),
                        " in column ", cells.size() + 1, " of ", matrix.size(),
                        ", where X, NV#, PIX, PXB, PHB, NODE or SYS belongs"));
    const bool is_own_column = std::ssize(cells) == row;
    if ((cell->path == SmiPath::kSelf) != is_own_column)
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

struct MatrixAtLine {
  // That of its heading.
  int line = 0;
  SmiMatrix matrix;
};

// Reads the line as a row, if it has the name of a column that lacks its row.
void ReadAnyRow(const std::vector<std::string_view>& words, int line, const Printout& printout,
                SmiMatrix& matrix) {
  const auto name = std::ranges::find_first_of(words, matrix.names);
  if (name == words.end() || name + 1 == words.end()) return;
  const auto row = static_cast<int>(std::ranges::find(matrix.names, *name) - matrix.names.begin());
  if (matrix.rows.contains(row)) return;
  ReadRow(absl::MakeConstSpan(words).subspan(name + 1 - words.begin()), row, line, printout,
          matrix);
}

// A heading counts only if a row of its first GPU follows, since logs speak of GPU0 elsewhere too.
std::vector<MatrixAtLine> FindMatrices(const Printout& printout) {
  const std::string text = Lower(absl::StrReplaceAll(printout.text(), {{"|", " "}}));
  std::vector<MatrixAtLine> found;
  std::optional<MatrixAtLine> heading;
  int line = 0;
  for (const std::string_view content : Split(text, '\n')) {
    ++line;
    const std::vector<std::string_view> words = Words(content);
    const auto first_gpu = std::ranges::find_if(words, IsGpuName);
    SmiMatrix columns = ReadHeading(words);
    const bool is_heading =
        columns.gpus > 0 && (first_gpu + 1 == words.end() || !ReadCell(first_gpu[1]));
    if (is_heading) {
      heading = MatrixAtLine{line, std::move(columns)};
      continue;
    }
    const bool is_first_row =
        heading && first_gpu != words.end() && *first_gpu == heading->matrix.names[0];
    if (is_first_row) {
      if (heading->matrix.size() > kMostColumns)
        printout.Fail(heading->line,
                      Cat("there are more columns than the limit of ", kMostColumns));
      found.push_back(*heading);
      heading.reset();
    }
    if (!found.empty()) ReadAnyRow(words, line, printout, found.back().matrix);
  }
  return found;
}

}  // namespace

// A log may have the table of each host, and they must then be equal.
std::optional<SmiMatrix> FindSmiMatrix(const Printout& printout) {
  std::vector<MatrixAtLine> found = FindMatrices(printout);
  if (found.empty()) return std::nullopt;
  for (const auto& [line, matrix] : found) {
    for (int gpu = 0; gpu < matrix.gpus; ++gpu) {
      if (!IsGpuName(matrix.names[gpu]))
        printout.Fail(line, "the GPUs' columns must come before the others");
      if (!matrix.rows.contains(gpu)) {
        printout.Fail(line, Cat("this table has no row for ",
                                absl::AsciiStrToUpper(matrix.names[gpu]), "; it may be cut off"));
      }
    }
    if (matrix != found[0].matrix) {
      printout.Fail(line, Cat("this table differs from the one at line ", found[0].line,
                              ". Keep one host's, and set 'hosts'."));
    }
  }
  return std::move(found[0].matrix);
}

}  // namespace podsim
