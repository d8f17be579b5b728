#include "podsim/sim/formats/timing_file.h"

#include <optional>
#include <string>
#include <vector>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/formats/timings/measured_series.h"
#include "podsim/sim/formats/timings/nccl_log.h"

namespace podsim {
namespace {

constexpr size_t kMostRows = 100000;

}  // namespace

TimingFile LoadTimings(const std::filesystem::path& path, const TimingOptions& options) {
  const std::string text = PlainText(ReadFile(path));
  if (text.find('\0') != std::string::npos)
    throw BadInput({path.string()}, "this is not UTF-8 text; save UTF-16 text as UTF-8");
  TimingFile file;
  std::vector<NcclRun> runs;
  if (IsNcclJson(text)) {
    runs = {ReadNcclJson(text, path.string(), file.notes)};
  } else if (Trim(text).starts_with('{') || ExtensionOf(path) == ".jsonl") {
    AddJsonLines(text, path, options, file);
  } else {
    runs = ReadNcclLog(text, path.string(), file.notes);
  }
  for (const NcclRun& run : runs) {
    if (const std::optional<NcclTable> table = TableOfRun(run, options.op, file.notes))
      AddNcclTable(*table, options, file);
  }
  size_t rows = 0;
  for (const MeasuredSeries& series : file.series) rows += series.rows.size();
  if (rows > kMostRows)
    throw BadInput({path.string()}, Cat("there are more timings than the limit of ", kMostRows));
  if (rows > 0) return file;
  throw BadInput(
      {path.string()},
      file.notes.empty()
          ? "podsim finds no timings here. It reads the tables and the JSON of nccl-tests, "
            "and JSON Lines."
          : Cat("there are no timings to use\n  ", Join(file.notes, "\n  ")));
}

}  // namespace podsim
