// Joins the --json output of shards into the reports of one run.
#include <algorithm>
#include <map>
#include <set>

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/reading/folder_walk.h"
#include "podsim/tools/cli/suite/flags.h"
#include "podsim/tools/reports/result_lines.h"

namespace podsim {
namespace {

class ShardIndex {
 public:
  struct Line {
    int64_t position = 0;
    int shard = 0;
    int file = 0;
    ResultLines::Position place;
  };

  void AddFile(const std::string& path) {
    files.push_back(path);
    std::set<int> shards;
    ResultLines reader(path);
    while (const std::optional<CaseReport> report = reader.Next()) {
      const FilePosition place{path, reader.position().line};
      if (!report->shard) throw BadInput(place, "this line is not from a run with --shard");
      const ShardMark& mark = *report->shard;
      if (!first_) first_ = mark;
      const bool is_of_this_run = mark.suite == first_->suite && mark.count == first_->count &&
                                  mark.index >= 0 && mark.index < mark.count;
      if (!is_of_this_run) {
        throw BadInput(place, Cat("this shard is of another run than ",
                                  Quoted(files[lines.empty() ? 0 : lines[0].file]),
                                  ": their scenarios, flags or numbers of shards differ"));
      }
      lines.push_back(
          {mark.position, mark.index, static_cast<int>(files.size()) - 1, reader.position()});
      expected_[mark.index] = mark.lines;
      shards.insert(mark.index);
    }
    empty_files_ += shards.empty() ? 1 : 0;
    is_joined_ |= shards.size() > 1;
  }

  // Sorts the lines. Throws BadInput unless each shard is there once, and whole.
  void Check() {
    if (!first_) throw BadInput("there are no results to merge");
    std::ranges::stable_sort(lines, {},
                             [](const Line& line) { return std::pair(line.position, line.shard); });
    std::vector<int64_t> found(first_->count);
    for (size_t i = 0; i < lines.size(); ++i) {
      ++found[lines[i].shard];
      const bool is_repeated = i > 0 && lines[i].position == lines[i - 1].position &&
                               lines[i].shard == lines[i - 1].shard;
      if (!is_repeated) continue;
      throw BadInput({.file = files[lines[i].file]},
                     Cat(Name(lines[i].shard), " is repeated: ", Quoted(files[lines[i - 1].file]),
                         " has it too"));
    }
    std::vector<int> absent;
    for (int shard = 0; shard < first_->count; ++shard) {
      if (found[shard] == 0) absent.push_back(shard);
      if (found[shard] == 0 || found[shard] == expected_[shard]) continue;
      throw BadInput(Cat(Name(shard), " is incomplete: it has ", found[shard], " of its ",
                         Counted(expected_[shard], "result")));
    }
    // A shard that got no scenario leaves an empty file.
    if (std::ssize(lines) != first_->total || (!is_joined_ && empty_files_ < std::ssize(absent))) {
      throw BadInput(Cat("a shard is missing: there are no results of ",
                         absent.size() == 1 ? "shard " : "shards ", Ranges(absent), " of ",
                         first_->count));
    }
    if (empty_files_ > std::ssize(absent))
      throw BadInput(
          "a shard is repeated: there are more empty files than shards without scenarios");
  }

  std::vector<std::string> files;
  std::vector<Line> lines;

 private:
  std::string Name(int shard) const { return Cat("shard ", shard, "/", first_->count); }

  std::optional<ShardMark> first_;
  std::map<int, int64_t> expected_;
  int64_t empty_files_ = 0;
  // Whether some file holds several shards.
  bool is_joined_ = false;
};

// The parts differ only in their seeds.
void JoinParts(CaseReport part, CaseReport& whole) {
  if (whole.bad_input.empty()) whole.bad_input = std::move(part.bad_input);
  if (whole.replay.empty()) whole.replay = std::move(part.replay);
  if (whole.result.sweep && part.result.sweep) whole.result.sweep->Add(*part.result.sweep);
}

}  // namespace

int MergeCommand(const std::vector<std::string>& paths, const ReportFlags& flags,
                 const Console& console) {
  CommandFiles files = FilesOf(flags);
  files.AddInputs(paths);
  files.Check();
  ShardIndex index;
  for (const std::string& path : paths) {
    FolderWalk walk(path);
    while (const std::optional<std::string> file = walk.Next()) index.AddFile(*file);
  }
  index.Check();
  ReportSet reports(flags, console);
  const auto read = [&](const ShardIndex::Line& line) {
    return ResultLines(index.files[line.file]).At(line.place);
  };
  auto line = index.lines.begin();
  while (line != index.lines.end()) {
    const int64_t position = line->position;
    CaseReport whole = read(*line);
    ++line;
    // A sweep has a line in each shard that ran some of its seeds.
    for (; line != index.lines.end() && line->position == position; ++line)
      JoinParts(read(*line), whole);
    whole.shard.reset();
    reports.Add(std::move(whole));
  }
  return reports.Finish();
}

}  // namespace podsim
