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
using Cells = absl::Span<const std::string_view>;

std::optional<double> NumberOf(std::string_view word) {
  double number = 0;
  const bool is_number = absl::SimpleAtod(ToAbsl(word), &number);
  if (!is_number || !std::isfinite(number)) return std::nullopt;
  return number;
}

// Empty if the cells start with a time, an algbw and a busbw.
std::string FlawOfTiming(Cells cells) {
  if (cells.size() < 3) return "is cut short";
  const bool has_time = NumberOf(cells[0]) >= NcclRun::kLeastMicroseconds;
  if (has_time && NumberOf(cells[1]) && NumberOf(cells[2])) return "";
  return Cat("lacks numbers at ", Quoted(Join(cells.first(3), " ")));
}

bool Has(const WordList& words, std::string_view word) {
  return std::count(words.begin(), words.end(), word) > 0;
}

bool IsTypeName(std::string_view word) {
  return word == "half" || word == "double" || word == "char" || word.starts_with("float") ||
         word.starts_with("bfloat") || word.starts_with("int") || word.starts_with("uint") ||
         word.starts_with("f8") || word.starts_with("fp8");
}

// A log may hold several runs, among other output. Each line is tried as a program's name, a rank,
// a heading and a row. Any of the first three that follows rows ends their run.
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
    // The name follows "device", its number and its bus.
    const size_t name = std::find(words.begin(), words.end(), "device") - words.begin() + 3;
    run_.gpu = Join(absl::MakeConstSpan(as_written).subspan(std::min(name, words.size())), " ");
  }

  // "size count type [redop] [root] time algbw busbw wrong time algbw busbw wrong"
  void ReadRow(const WordList& words) {
    // From the time on: four cells out of place, and the same in place.
    constexpr size_t kTimeCells = 8;
    constexpr size_t kWrongOutOfPlace = 3;
    constexpr size_t kWrongInPlace = 7;
    const auto type = std::find_if(words.begin(), words.end(), IsTypeName);
    if (type == words.end() || type - words.begin() < 2) return;
    const int64_t bytes = ParseInt(type[-2]).value_or(0);
    const bool has_count = ParseInt(type[-1]).has_value();
    if (bytes <= 0 || !has_count) return;

    Cells cells(std::to_address(type + 1), words.end() - type - 1);
    const bool has_redop = !cells.empty() && !NumberOf(cells[0]);
    const bool reduces = has_redop && cells[0] != "none";
    if (has_redop) cells.remove_prefix(1);
    const bool has_root_cell =
        !cells.empty() && (heading_.empty() ? cells.size() == 1 + kTimeCells : HasColumn("root"));
    const int64_t root = has_root_cell ? ParseInt(cells[0]).value_or(-1) : -1;
    if (has_root_cell) cells.remove_prefix(1);
    if (const std::string flaw = FlawOfTiming(cells); !flaw.empty()) {
      notes_.push_back(Cat(place_.ToString(), ": passed over a row that ", flaw));
      return;
    }
    run_.rows.push_back(
        {place_, bytes, *NumberOf(cells[0]), *NumberOf(cells[1]), *NumberOf(cells[2]), root});
    run_.reduces = reduces;
    // all_to_all leaves the redop blank in old logs, and does not check its in-place result in new
    // ones.
    if (!has_redop && !heading_.empty()) run_.is_all_to_all = HasColumn("redop");
    if (has_redop && cells.size() >= kTimeCells && cells[kWrongOutOfPlace] != "n/a")
      run_.is_all_to_all = cells[kWrongInPlace] == "n/a";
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
