#include "podsim/sim/formats/timing_file.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/machine_source.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/formats/timings/nccl_log.h"
#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/runtime/json/collective_json.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

constexpr size_t kMostRows = 100000;

void AddSeries(const MachineSource& source, TimingSeries series, const FilePosition& place,
               TimingFile& file) {
  const absl::Status status = RequireKnownKind(series.topology, "the rate of the links");
  if (!status.ok()) throw BadInput(place, std::string(status.message()));
  file.series.push_back(
      {std::move(series), place, source.Identity(),
       [source](const CollectiveModel& model) { return source.FileWith(model); }});
}

std::vector<int> FirstDevices(const Topology& topology, std::optional<int64_t> count,
                              const FilePosition& place) {
  std::vector<int> ids = topology.ids();
  if (count > std::ssize(ids))
    throw BadInput(
        place, Cat("the timings are of ", *count, " devices, but the topology has ", ids.size()));
  ids.resize(count.value_or(ids.size()));
  return ids;
}

TimingSeries::Row ReadRow(Json bytes, Duration time) {
  if (time.count() <= 0) bytes.Fail("the time of this size must be above 0");
  return {BytesCodec::Read(bytes), time};
}

Duration Microseconds(Json json) {
  return Duration(SaturatingRound(std::max(0.0, json.AsDouble()) * 1e6));
}

// Other keys, such as the source of the figures, are the user's own.
std::vector<TimingSeries::Row> RowsOf(Json line) {
  if (!line.Find("rows")) {
    return {ReadRow(line["bytes"],
                    line.Find("time_us")
                        ? Microseconds(line["time_us"])
                        : Read<Duration>(line[line.Find("time_ns") ? "time_ns" : "time"]))};
  }
  std::vector<TimingSeries::Row> rows;
  for (const Json row : line["rows"].Elements()) {
    if (row.Elements().size() != 2) row.FailExpecting("a size in bytes and a time in microseconds");
    rows.push_back(ReadRow(*row.At(0), Microseconds(*row.At(1))));
  }
  if (rows.empty()) line["rows"].Fail("there are no rows");
  return rows;
}

void ReadJsonLines(const std::string& text, const std::filesystem::path& path,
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
    if (!line.Find("rows") && !gathered.try_emplace(key, file.series.size()).second) {
      file.series[gathered[key]].rows.push_back(rows[0]);
      continue;
    }
    const MachineSource source =
        (options.topology ? MachineSource::OfArgument(*options.topology)
                          : MachineSource::OfJson(*topology, path.parent_path()))
            .With(options.machine);
    const Topology machine = source.Load();
    AddSeries(source, {machine, op, FirstDevices(machine, count, place), rows}, place, file);
  }
}

// The preset whose GPUs the log names.
MachineSource SuggestMachine(const NcclTable& table, TimingFile& file) {
  const GpuCatalog& catalog = GpuCatalog::Get();
  const std::string name = absl::AsciiStrToUpper(table.gpu);
  const std::vector<std::string> words = absl::StrSplit(name, absl::ByAnyChar(" -_"));
  const GpuModel* gpu = catalog.OfKind(table.gpu);
  for (const GpuModel& model : catalog.gpus) {
    // Cards for a PCIe slot have no NVSwitch, so no preset is like them.
    if (gpu == nullptr && std::ranges::count(words, model.names[0]) > 0 &&
        name.find("PCI") == std::string::npos && name.find("NVL") == std::string::npos)
      gpu = &model;
  }
  if (gpu == nullptr || gpu->machine.empty()) {
    throw BadInput(table.place,
                   Cat(table.gpu.empty() ? "the log lists no ranks"
                                         : Cat("no preset has the log's GPU, ", Quoted(table.gpu)),
                       ". Give the machine with --topology."));
  }
  const GpuMachine& machine = *catalog.Machine(gpu->machine);
  file.notes.push_back(Cat(table.place.ToString(), ": taken to be a ", machine.name,
                           ", since its GPUs are ", table.gpu, "; --topology changes that"));
  const MachineSource source = MachineSource::OfArgument(machine.name);
  return gpu == catalog.Named(machine.gpu) ? source : source.With({.gpu = gpu->names[0]});
}

void AddTable(const NcclTable& table, const TimingOptions& options, TimingFile& file) {
  MachineSource source = (options.topology ? MachineSource::OfArgument(*options.topology)
                                           : SuggestMachine(table, file))
                             .With(options.machine);
  Topology machine = source.Load();
  if (table.hosts.size() > machine.hosts().size() && machine.spec().collectives) {
    source = source.With({.hosts = table.hosts.size()});
    machine = source.Load();
  }
  // A topology may give each device a host of its own, or the other way about.
  std::vector<int> group;
  int64_t ranks = 0;
  for (size_t host = 0; host < table.hosts.size(); ++host) {
    ranks += std::ssize(table.hosts[host]);
    std::vector<int> ids;
    for (const int index :
         host < machine.hosts().size() ? machine.hosts()[host].devices : std::vector<int>()) {
      if (machine.device(index).id) ids.push_back(*machine.device(index).id);
    }
    for (const int device : table.hosts[host]) {
      if (device < std::ssize(ids)) group.push_back(ids[device]);
    }
  }
  if (ranks == 0 || std::ssize(group) < ranks) {
    std::optional<int64_t> count;
    if (table.least_ranks == table.most_ranks) count = table.least_ranks;
    if (ranks > 0) count = ranks;
    group = FirstDevices(machine, count, table.place);
    file.notes.push_back(Cat(table.place.ToString(), ": taken to be of the first ", group.size(),
                             " devices, since the log ",
                             ranks == 0 ? "lists no ranks" : "has other hosts than the topology"));
  }
  if (std::ssize(group) < table.least_ranks || std::ssize(group) > table.most_ranks) {
    throw BadInput(table.place,
                   Cat("the ratio of busbw to algbw is that of ", NameOf(table.op), " among ",
                       table.least_ranks, table.least_ranks < table.most_ranks ? " or so" : "",
                       " ranks, but the ", ranks > 0 ? "log lists " : "topology has ", group.size(),
                       ". Give the whole list of ranks, or the collective with --op."));
  }
  if (group.size() < 2)
    throw BadInput(table.place, "a collective of one rank says nothing of the links");
  AddSeries(source, {machine, table.op, std::move(group), table.rows}, table.place, file);
}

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
    ReadJsonLines(text, path, options, file);
  } else {
    runs = ReadNcclLog(text, path.string(), file.notes);
  }
  for (const NcclRun& run : runs) {
    if (const std::optional<NcclTable> table = TableOfRun(run, options.op, file.notes))
      AddTable(*table, options, file);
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
