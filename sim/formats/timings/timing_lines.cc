// Timings in JSON Lines. A line has a whole series, or one row of one.

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/timings/measured_series.h"
#include "podsim/sim/runtime/json/collective_json.h"
#include "podsim/sim/sharding/json/sharding_json.h"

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

// Sets who took part: `groups`, the devices of `pairs`, or else the first `devices`.
void ReadMembers(Json line, const FilePosition& place, TimingSeries& series) {
  std::optional<int64_t> count;
  if (line.Find("devices")) count = RangeCodec<2, limits::kDevices>::Read(line["devices"]);
  if (series.op == CollectiveOp::kCollectivePermute) {
    series.pairs = ListCodec<std::pair<int, int>, PairCodec>::Read(line["pairs"]);
    std::set<int> ids;
    for (const auto& [source, target] : series.pairs) ids.insert({source, target});
    series.group.assign(ids.begin(), ids.end());
    return;
  }
  if (line.Find("pairs")) line["pairs"].Fail("only a collective_permute has pairs");
  const std::optional<Json> given = line.Find("groups");
  if (!given) {
    series.group = FirstDevices(series.topology, count, place);
    return;
  }
  const auto groups = Read<absl::StatusOr<DeviceGroups>>(*given);
  if (!groups.ok()) given->Fail(std::string(groups.status().message()));
  if (groups->empty()) given->Fail("there are no groups");
  series.group = groups->front();
  series.other_groups.assign(groups->begin() + 1, groups->end());
  if (count && count != std::ssize(series.group))
    given->Fail(Cat("'devices' is ", *count, ", but the first group has ", series.group.size()));
}

// Equal for lines that belong to one series.
std::string SeriesKeyOf(Json line, CollectiveOp op) {
  std::string key(NameOf(op));
  for (const char* name : {"topology", "devices", "groups", "pairs", "launcher"}) {
    const std::optional<Json> value = line.Find(name);
    Append(key, "\n", value ? FormatJsonLine(*value) : "");
  }
  return key;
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
    const std::vector<TimingSeries::Row> rows = RowsOf(line);
    if (!line.Find("rows")) {
      const auto [series, is_new] = gathered.try_emplace(SeriesKeyOf(line, op), file.series.size());
      if (!is_new) {
        file.series[series->second].rows.push_back(rows[0]);
        continue;
      }
    }
    const MachineSource source =
        (options.topology ? MachineSource::OfArgument(*options.topology)
                          : MachineSource::OfJson(*topology, path.parent_path()))
            .With(options.machine);
    TimingSeries series{.topology = source.Load(), .op = op, .rows = rows};
    ReadMembers(line, place, series);
    AddSeries(source, std::move(series), place, file);
    const std::optional<Json> launcher = line.Find("launcher");
    if (launcher && launcher->is_string()) file.series.back().launcher = launcher->AsString();
  }
}

}  // namespace podsim
