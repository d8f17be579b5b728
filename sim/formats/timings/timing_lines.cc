// Timings in JSON Lines. A line has a whole series, or one row of one.

#include <algorithm>
#include <map>
#include <string_view>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/timings/measured_series.h"
#include "podsim/sim/runtime/json/collective_json.h"

namespace podsim {
namespace {

TimingSeries::Row ReadRow(Json bytes, Duration time) {
  if (time.count() <= 0) bytes.Fail("the time of this size must be above 0");
  return {BytesCodec::Read(bytes), time};
}

Duration Microseconds(Json json) {
  return Duration(SaturatingRound(std::max(0.0, json.AsDouble()) * 1e6));
}

Duration TimeOf(Json line) {
  if (const std::optional<Json> microseconds = line.Find("time_us"))
    return Microseconds(*microseconds);
  return Read<Duration>(line[line.Find("time_ns") ? "time_ns" : "time"]);
}

// Other keys, such as the source of the figures, are the user's own.
std::vector<TimingSeries::Row> RowsOf(Json line) {
  if (!line.Find("rows")) {
    const Json bytes = line["bytes"];
    return {ReadRow(bytes, TimeOf(line))};
  }
  std::vector<TimingSeries::Row> rows;
  for (const Json row : line["rows"].Elements()) {
    if (row.Elements().size() != 2) row.FailExpecting("a size in bytes and a time in microseconds");
    rows.push_back(ReadRow(*row.At(0), Microseconds(*row.At(1))));
  }
  if (rows.empty()) line["rows"].Fail("there are no rows");
  return rows;
}

}  // namespace

void AddJsonLines(const std::string& text, const std::filesystem::path& path,
                  const TimingOptions& options, TimingFile& file) {
  // Lines of one row each gather into a series.
  std::map<std::string, size_t> gathered;
  FilePosition place{path.string()};
  for (const std::string_view content : Split(text, '\n')) {
    ++place.line;
    if (IsBlankJson(content)) continue;
    const auto document = JsonDocument::Parse(std::string(content), place);
    const Json line = document->root().Members();
    const std::optional<Json> topology = line.Find("topology");
    if (!topology && !options.topology) {
      file.notes.push_back(Cat(place.ToString(), ": passed over, since it names no \"topology\""));
      continue;
    }
    const CollectiveOp op = EnumCodec<CollectiveOp, kCollectiveNames>::Read(
        line[line.Find("op") ? "op" : "collective"]);
    const std::optional<int64_t> count =
        line.Find("devices") ? std::optional(RangeCodec<2, limits::kDevices>::Read(line["devices"]))
                             : std::nullopt;
    const std::vector<TimingSeries::Row> rows = RowsOf(line);
    const std::string key =
        Cat(NameOf(op), " ", count.value_or(0), " ", topology ? FormatJsonLine(*topology) : "");
    if (!line.Find("rows")) {
      const auto [series, is_new] = gathered.try_emplace(key, file.series.size());
      if (!is_new) {
        file.series[series->second].rows.push_back(rows[0]);
        continue;
      }
    }
    const MachineSource source =
        (options.topology ? MachineSource::OfArgument(*options.topology)
                          : MachineSource::OfJson(*topology, path.parent_path()))
            .With(options.machine);
    const Topology machine = source.Load();
    AddSeries(source, {machine, op, FirstDevices(machine, count, place), rows}, place, file);
  }
}

}  // namespace podsim
