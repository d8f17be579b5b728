// `podsim calibrate`. The timings are sorted by machine. Each machine gets a table with a column
// for each model: its own, the fitted one, and perhaps those fitted without the series that they
// time.

#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/timing_file.h"
#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/calibration/timing_error.h"
#include "podsim/sim/scenario/display/display.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/tools/cli/calibration_plot.h"
#include "podsim/tools/cli/commands.h"
#include "podsim/tools/cli/outputs.h"

namespace podsim {
namespace {

// A machine that takes this much longer than its model is pointed out.
constexpr double kSlow = 1.25;

template <typename T>
T OrThrow(absl::StatusOr<T> result, const FilePosition& place) {
  if (!result.ok()) throw BadInput(place, std::string(result.status().message()));
  return *std::move(result);
}

double Ratio(Duration a, Duration b) {
  return static_cast<double>(a.count()) / static_cast<double>(b.count());
}
std::string Percent(std::optional<double> share) {
  return share ? absl::StrFormat("%.1f%%", 100 * *share) : "-";
}
std::string LabelOf(const MeasuredSeries& series) {
  std::string label = Cat(NameOf(series.op), " of ", series.group_size());
  if (series.group_count() > 1) Append(label, ", ", series.group_count(), " at once");
  if (!series.launcher.empty()) Append(label, " (", Shortened(series.launcher, 40), ")");
  return label;
}

// One model's times for every series of a machine.
struct Column {
  std::string name;
  // By series and row. A series that the model could not be fitted for has none.
  std::vector<std::vector<Duration>> times;
};

// The default figures, for a library that is built as this one is.
CollectiveModel UnfittedLike(const CollectiveModel& model) {
  CollectiveModel defaults{.channels = model.channels};
  // A guess of the right order. From 0, a fit tends to leave it there.
  constexpr Duration kFirstRamp = std::chrono::microseconds(10);
  if (model.has_one_protocol()) {
    defaults.simple = {.efficiency = defaults.simple.efficiency};
    defaults.ll = defaults.simple;
    defaults.ll128 = defaults.simple;
    defaults.channel_bandwidth = model.channel_bandwidth;
  } else {
    defaults.simple.ramp = kFirstRamp;
  }
  if (model.point_to_point) {
    defaults.point_to_point = defaults.ll;
    defaults.point_to_point->efficiency = defaults.simple.efficiency;
    defaults.point_to_point->ramp = defaults.simple.ramp;
  }
  if (model.in_switch) defaults.in_switch = defaults.simple;
  return defaults;
}

class MachineReport {
 public:
  MachineReport(std::vector<MeasuredSeries> series, const CalibrateFlags& flags)
      : series_(std::move(series)) {
    start_ = series_[0].topology.spec().collectives.value_or(CollectiveModel());
    if (flags.fresh) start_ = UnfittedLike(start_);
    AddColumn("simulated", std::nullopt);
    if (flags.no_fit) return;
    fitted_ = Fit([](const MeasuredSeries&) { return true; });
    AddColumn("fitted", fitted_);
    if (!flags.leave_out.empty()) AddLeftOut(flags.leave_out == "size");
  }

  std::string Rows() const {
    std::vector<std::string> heading = {"size", "measured"};
    for (const Column& column : columns_) heading.insert(heading.end(), {column.name, "error"});
    std::string text;
    for (size_t s = 0; s < series_.size(); ++s) {
      TextTable table(heading);
      for (size_t r = 0; r < series_[s].rows.size(); ++r) table.Add(CellsOfRow(s, r));
      Append(text, LabelOf(series_[s]), ", from ", series_[s].place.ToString(), "\n",
             table.ToString(), "\n");
    }
    return text;
  }

  std::string Summary() const {
    std::vector<std::string> heading = {series_[0].topology.spec().name};
    for (const Column& column : columns_)
      heading.insert(heading.end(), {Cat(column.name, ": all"), "from 16 MiB"});
    TextTable table(heading);
    const auto add = [&](std::string label, size_t first, size_t end) {
      std::vector<std::string> row = {std::move(label)};
      for (const Column& column : columns_) {
        TimingError error;
        AddErrors(column, first, end, error);
        row.insert(row.end(), {Percent(error.overall()), Percent(error.large())});
      }
      table.Add(std::move(row));
    };
    for (size_t s = 0; s < series_.size(); ++s) add(LabelOf(series_[s]), s, s + 1);
    if (series_.size() > 1) add("together", 0, series_.size());
    return table.ToString();
  }

  // Of the last column.
  void AddErrors(TimingError& error) const { AddErrors(columns_.back(), 0, series_.size(), error); }
  void AddToPlot(std::vector<ComparedSeries>& plot) const {
    for (size_t s = 0; s < series_.size(); ++s)
      plot.push_back({&series_[s], columns_[fitted_ ? 1 : 0].times[s]});
  }

  // With as many hosts as any series had.
  std::string FittedFile() const {
    PODSIM_CHECK(fitted_.has_value());
    const auto size_of = [](const MeasuredSeries& one) { return one.topology.device_count(); };
    return std::ranges::max_element(series_, {}, size_of)->file_with(*fitted_);
  }

 private:
  // Without a model, each topology's own holds.
  void AddColumn(std::string name, const std::optional<CollectiveModel>& model) {
    Column column{std::move(name)};
    for (const MeasuredSeries& one : series_)
      column.times.push_back(OrThrow(SimulateTimings(one, model), one.place));
    columns_.push_back(std::move(column));
  }

  std::vector<std::string> CellsOfRow(size_t series, size_t row) const {
    const TimingSeries::Row& measured = series_[series].rows[row];
    std::vector<std::string> cells = {FormatBytes(measured.bytes), FormatTime(measured.time)};
    for (const Column& column : columns_) {
      if (column.times[series].empty()) {
        cells.insert(cells.end(), {"-", "-"});
        continue;
      }
      const Duration time = column.times[series][row];
      cells.push_back(FormatTime(time));
      cells.push_back(absl::StrFormat("%+.0f%%", 100 * (Ratio(time, measured.time) - 1)));
    }
    const Duration simulated = std::max(Duration(1), columns_[0].times[series][row]);
    const double slowness = Ratio(measured.time, simulated);
    if (slowness > kSlow)
      cells.push_back(absl::StrFormat("<- %.1f times slower than the model", slowness));
    return cells;
  }

  template <typename Keep>
  std::optional<CollectiveModel> Fit(const Keep& keep) const {
    std::vector<TimingSeries> kept;
    std::copy_if(series_.begin(), series_.end(), std::back_inserter(kept), keep);
    if (kept.empty()) return std::nullopt;
    return OrThrow(FitCollectiveModel(kept, start_), {series_[0].place.file});
  }

  // Cross-validation: each series is timed by a model that was fitted without it, or with `by_size`
  // without any series of as many devices.
  void AddLeftOut(bool by_size) {
    Column column{"left out"};
    std::map<int64_t, std::optional<CollectiveModel>> models;
    for (const MeasuredSeries& one : series_) {
      const int64_t fold = by_size ? one.group_size() : std::ssize(models);
      const auto [model, is_new] = models.try_emplace(fold);
      if (is_new)
        model->second = Fit([&](const MeasuredSeries& other) {
          return by_size ? other.group_size() != one.group_size() : &other != &one;
        });
      column.times.push_back(model->second ? OrThrow(SimulateTimings(one, model->second), one.place)
                                           : std::vector<Duration>());
    }
    columns_.push_back(std::move(column));
  }

  void AddErrors(const Column& column, size_t first, size_t end, TimingError& error) const {
    for (size_t s = first; s < end; ++s) {
      for (size_t r = 0; r < column.times[s].size(); ++r)
        error.Add(series_[s].rows[r], column.times[s][r]);
    }
  }

  std::vector<MeasuredSeries> series_;
  CollectiveModel start_;
  std::optional<CollectiveModel> fitted_;
  std::vector<Column> columns_;
};

}  // namespace

void CheckCalibrateFiles(const CalibrateFlags& flags) {
  CommandFiles files;
  files.AddInputs(flags.paths);
  files.AddInput(flags.options.topology);
  files.AddOutput("--out", flags.out_file, OutputKind::kFittedTopology);
  files.AddOutput("--svg", flags.svg_file, OutputKind::kSvg);
  files.Check();
}

int CalibrateCommand(const CalibrateFlags& flags, const Console& console) {
  CheckCalibrateFiles(flags);
  std::map<std::string, std::vector<MeasuredSeries>> machines;
  for (const std::string& path : flags.paths) {
    TimingFile file = LoadTimings(path, flags.options);
    for (const std::string& note : file.notes) console.out << "note: " << note << '\n';
    for (MeasuredSeries& series : file.series) {
      const std::string machine = flags.pool ? series.topology.spec().name : series.machine;
      machines[machine].push_back(std::move(series));
    }
  }
  std::erase_if(machines, [&](const auto& machine) {
    return flags.machine && machine.second[0].topology.spec().name != *flags.machine;
  });
  if (machines.empty())
    throw BadInput(Cat("--only-topology: no timings are of ", Quoted(*flags.machine)));
  if (flags.out_file && machines.size() > 1)
    throw BadInput(Cat("--out writes one machine, but the timings are of ", machines.size(),
                       ". Pick one with --only-topology."));

  std::vector<MachineReport> reports;
  for (auto& [identity, series] : machines) reports.emplace_back(std::move(series), flags);
  TimingError error;
  std::vector<ComparedSeries> plot;
  for (const MachineReport& report : reports) {
    if (!flags.quiet) console.out << report.Rows();
    console.out << report.Summary() << '\n';
    report.AddErrors(error);
    report.AddToPlot(plot);
  }
  console.out << "mean absolute error of the last column: " << Percent(error.overall())
              << " over all sizes, " << Percent(error.large()) << " from 16 MiB\n";
  if (flags.svg_file) WriteFileAtomically(*flags.svg_file, PlotCalibration(plot));
  if (flags.out_file) {
    WriteFileAtomically(*flags.out_file,
                        Stamped(reports[0].FittedFile(), OutputKind::kFittedTopology));
    console.out << "wrote " << *flags.out_file << '\n';
  }
  const auto passes = [](std::optional<double> share, std::optional<double> most) {
    return !most || (share && 100 * *share <= *most);
  };
  if (passes(error.overall(), flags.max_error) && passes(error.large(), flags.max_large_error))
    return kExitPassed;
  console.out << "FAILED: that is not within the error allowed\n";
  return kExitFailed;
}

}  // namespace podsim
