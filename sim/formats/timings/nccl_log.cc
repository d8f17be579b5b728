#include "podsim/sim/formats/timings/nccl_log.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/types/span.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/support/printout.h"

namespace podsim {
namespace {

using WordList = std::vector<std::string_view>;

std::optional<double> NumberOf(std::string_view word) {
  double number = 0;
  return absl::SimpleAtod(ToAbsl(word), &number) && std::isfinite(number) ? std::optional(number)
                                                                          : std::nullopt;
}

bool Has(const WordList& words, std::string_view word) {
  return std::count(words.begin(), words.end(), word) > 0;
}

bool IsTypeName(std::string_view word) {
  return word == "half" || word == "double" || word == "char" || word.starts_with("float") ||
         word.starts_with("bfloat") || word.starts_with("int") || word.starts_with("uint") ||
         word.starts_with("f8") || word.starts_with("fp8");
}

class LogReader {
 public:
  LogReader(const std::string& file, std::vector<std::string>& notes)
      : place_{file}, notes_(notes) {}

  std::vector<NcclRun> Read(std::string_view text) && {
    // mpirun tags each line, with no space after the tag.
    const std::string spaced = absl::StrReplaceAll(ToAbsl(text), {{">:", ">: "}, {"#", " # "}});
    for (const std::string_view line : Split(spaced, '\n')) {
      ++place_.line;
      const std::string lower = Lower(line);
      const WordList words = Words(lower);
      if (Has(words, "nthread") || Has(words, "busbw")) EndRun();
      if (Has(words, "nthread")) run_ = {.program = run_.program};
      if (Has(words, "busbw")) heading_.assign(words.begin(), words.end());
      ReadProgram(words);
      if (Has(words, "rank") && Has(words, "pid")) {
        ReadRank(words, Words(line));
      } else {
        ReadRow(words);
      }
    }
    EndRun();
    return std::move(runs_);
  }

 private:
  void ReadProgram(const WordList& words) {
    const auto name = std::ranges::find_if(
        words, [](std::string_view word) { return word.find("_perf") != std::string_view::npos; });
    if (name == words.end() || Has(words, "concluded:") || NcclProgramIn(*name) == nullptr) return;
    EndRun();
    run_.program = NcclProgramIn(*name);
  }

  bool HasColumn(std::string_view name) const {
    return std::count(heading_.begin(), heading_.end(), name) > 0;
  }

  // "Rank 0 Group 0 Pid 7 on node1 device 0 [0x07] NVIDIA H100 80GB HBM3"
  void ReadRank(const WordList& words, const WordList& as_written) {
    const auto after = [&](std::string_view key) {
      const auto found = std::find(words.begin(), words.end(), key);
      return words.end() - found < 2 ? std::string_view() : found[1];
    };
    const std::optional<int64_t> rank = ParseInt(after("rank"));
    const std::optional<int64_t> device = ParseInt(after("device"));
    const auto is_in_range = [](std::optional<int64_t> number) {
      return number >= 0 && number < limits::kDevices;
    };
    if (!is_in_range(rank) || !is_in_range(device)) return;
    RequireOneGroup(ParseInt(after("group")).value_or(0), place_);
    EndRun();
    run_.ranks[*rank] = {std::string(after("on")), static_cast<int>(*device)};
    const size_t name = std::find(words.begin(), words.end(), "device") - words.begin() + 3;
    run_.gpu = Join(absl::MakeConstSpan(as_written).subspan(std::min(name, words.size())), " ");
  }

  // "size count type [redop] [root] time algbw busbw wrong time algbw busbw wrong"
  void ReadRow(const WordList& words) {
    const auto type = std::find_if(words.begin(), words.end(), IsTypeName);
    if (type == words.end() || type - words.begin() < 2 || !ParseInt(type[-1]) ||
        ParseInt(type[-2]).value_or(0) <= 0)
      return;
    absl::Span<const std::string_view> cells(std::to_address(type + 1), words.end() - type - 1);
    const std::string_view redop = !cells.empty() && !NumberOf(cells[0]) ? cells[0] : "";
    cells.remove_prefix(redop.empty() ? 0 : 1);
    const bool has_root =
        !cells.empty() && (heading_.empty() ? cells.size() == 9 : HasColumn("root"));
    run_.has_root = has_root && cells[0] != "-1";
    cells.remove_prefix(has_root ? 1 : 0);
    if (cells.size() < 3 || !(NumberOf(cells[0]) >= 1e-3) || !NumberOf(cells[1]) ||
        !NumberOf(cells[2])) {
      notes_.push_back(Cat(place_.ToString(), ": passed over a row that ",
                           cells.size() < 3
                               ? "is cut short"
                               : Cat("lacks numbers at ", Quoted(Join(cells.first(3), " ")))));
      return;
    }
    run_.rows.push_back({place_, *ParseInt(type[-2]), *NumberOf(cells[0]), *NumberOf(cells[1]),
                         *NumberOf(cells[2])});
    run_.reduces = !redop.empty() && redop != "none";
    // all_to_all leaves the redop blank in old logs, and does not check its in-place result in new
    // ones.
    if (redop.empty() && !heading_.empty()) run_.is_all_to_all = HasColumn("redop");
    if (!redop.empty() && cells.size() >= 8 && cells[3] != "n/a")
      run_.is_all_to_all = cells[7] == "n/a";
  }

  // A further table under the same list of ranks is of those ranks.
  void EndRun() {
    if (run_.rows.empty()) return;
    runs_.push_back(run_);
    run_ = {.ranks = std::move(run_.ranks), .gpu = std::move(run_.gpu)};
  }

  FilePosition place_;
  std::vector<std::string>& notes_;
  std::vector<NcclRun> runs_;
  NcclRun run_;
  std::vector<std::string> heading_;
};

}  // namespace

std::vector<NcclRun> ReadNcclLog(std::string_view text, const std::string& file,
                                 std::vector<std::string>& notes) {
  return LogReader(file, notes).Read(text);
}

}  // namespace podsim
