// `podsim calibrate` on timings of kernels. They are sorted by device. Each device gets a table
// with a column for each model: its own, the fitted one, and perhaps those fitted without what they
// time.

#include <cmath>
#include <map>

#include "absl/strings/str_format.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/kernel_timing_file.h"
#include "podsim/sim/scenario/display/display.h"
#include "podsim/tools/cli/commands.h"
#include "podsim/tools/cli/kernel_plot.h"
#include "podsim/tools/cli/outputs.h"

namespace podsim {
namespace {

constexpr size_t kShapeFolds = 5;

class MeanError {
 public:
  void Add(Duration simulated, Duration measured) {
    sum_ += std::abs(RelativeError(simulated, measured));
    ++count_;
  }
  static double RelativeError(Duration simulated, Duration measured) {
    return (static_cast<double>(simulated.count()) / static_cast<double>(measured.count())) - 1;
  }

  int64_t count() const { return count_; }
  double percent() const { return 100 * sum_ / static_cast<double>(count_); }
  std::string ToString() const { return absl::StrFormat("%.1f%%", percent()); }

 private:
  double sum_ = 0;
  int64_t count_ = 0;
};

class DeviceReport {
 public:
  DeviceReport(std::vector<KernelSeries> series, const CalibrateFlags& flags)
      : series_(std::move(series)), fitted_(series_[0].device), is_fresh_(flags.fresh) {
    for (const KernelSeries& one : series_) {
      for (size_t row = 0; row < one.timings.size(); ++row)
        rows_.push_back({&one, &one.timings[row], one.sizes[row]});
    }
    AddColumn("simulated", FilledIn(series_[0].device));
    if (flags.no_fit) return;
    fitted_.figures = Fit([](const Row&) { return true; });
    AddColumn("fitted", fitted_.figures);
    if (!flags.leave_out.empty()) AddLeftOut(flags.leave_out == "size");
  }
  DeviceReport(const DeviceReport&) = delete;
  DeviceReport& operator=(const DeviceReport&) = delete;

  const DeviceSpec& fitted() const { return fitted_; }
  std::string name() const { return fitted_.kind.empty() ? fitted_.type() : fitted_.kind; }

  std::string Rows() const {
    std::vector<std::string> heading = {"sizes", "measured"};
    for (const std::string& column : columns_) heading.insert(heading.end(), {column, "error"});
    std::map<const KernelSeries*, TextTable> tables;
    for (const Row& row : rows_) {
      std::vector<std::string> cells = {std::string(row.sizes), FormatTime(row.timing->time)};
      for (const Duration time : row.times) {
        cells.push_back(FormatTime(time));
        cells.push_back(
            absl::StrFormat("%+.0f%%", 100 * MeanError::RelativeError(time, row.timing->time)));
      }
      tables.try_emplace(row.series, heading).first->second.Add(std::move(cells));
    }
    std::string text;
    for (const KernelSeries& one : series_)
      Append(text, one.label, ", from ", one.place.ToString(), "\n", tables.at(&one).ToString(),
             "\n");
    return text;
  }

  std::string Summary() const {
    std::map<std::string, std::vector<MeanError>> by_label;
    for (const Row& row : rows_) {
      std::vector<MeanError>& errors = by_label[row.series->label];
      errors.resize(columns_.size());
      for (size_t k = 0; k < columns_.size(); ++k) errors[k].Add(row.times[k], row.timing->time);
    }
    std::vector<std::string> heading = {name(), "timings"};
    heading.insert(heading.end(), columns_.begin(), columns_.end());
    TextTable table(heading);
    for (const auto& [label, errors] : by_label) {
      std::vector<std::string> cells = {label, Cat(errors[0].count())};
      for (const MeanError& error : errors) cells.push_back(error.ToString());
      table.Add(std::move(cells));
    }
    return table.ToString();
  }

  // Empty if the fit follows every family.
  std::string Doubts() const {
    std::string text;
    for (const Shared<KernelModel>& model :
         {fitted_.figures.kernels, fitted_.figures.f16_kernels}) {
      for (size_t k = 0; model && k < kKernelFamilyNames.size(); ++k) {
        if (model->families.at(k).calibrated != false) continue;
        Append(text, "note: the model cannot follow the ", kKernelFamilyNames.at(k),
               " timings, so they are not marked calibrated. Check that they are in microseconds, "
               "and that the device's flops and memory_bandwidth are right.\n");
      }
    }
    return text;
  }

  // Of the last column.
  std::vector<PlottedKernel> Points() const {
    std::vector<PlottedKernel> points;
    for (const Row& row : rows_)
      points.push_back(
          {row.timing->kernel.shape.value().family, row.timing->time, row.times.back()});
    return points;
  }

 private:
  struct Row {
    const KernelSeries* series;
    const KernelTiming* timing;
    std::string_view sizes;
    // By column.
    std::vector<Duration> times;
  };

  static DeviceFigures FilledIn(const DeviceSpec& device) {
    return WithFakeFigures(device).figures;
  }

  void AddColumn(std::string name, const DeviceFigures& figures) {
    columns_.push_back(std::move(name));
    for (Row& row : rows_) row.times.push_back(row.timing->kernel.On(figures));
  }

  template <typename Keep>
  DeviceFigures Fit(const Keep& keep) const {
    std::vector<KernelTiming> kept;
    for (const Row& row : rows_) {
      if (keep(row)) kept.push_back(*row.timing);
    }
    DeviceSpec device = series_[0].device;
    // A fitted floor takes the place of the round figure for a launch.
    device.figures.FillFrom({.launch_overhead = Duration(0)});
    return FitKernelModel(kept, FilledIn(device), is_fresh_);
  }

  // Cross-validation: each row is timed by a model that was fitted without its series, or with
  // `by_shape` without a fifth of the shapes, its own among them.
  void AddLeftOut(bool by_shape) {
    columns_.emplace_back("left out");
    std::map<std::string_view, size_t> shapes;
    for (const Row& row : rows_) shapes.try_emplace(row.sizes, shapes.size());
    const auto fold_of = [&](const Row& row) {
      return by_shape ? shapes.at(row.sizes) % kShapeFolds
                      : static_cast<size_t>(row.series - series_.data());
    };
    std::map<size_t, DeviceFigures> models;
    for (Row& row : rows_) {
      const size_t fold = fold_of(row);
      const auto [model, is_new] = models.try_emplace(fold);
      if (is_new) model->second = Fit([&](const Row& other) { return fold_of(other) != fold; });
      row.times.push_back(row.timing->kernel.On(model->second));
    }
  }

  const std::vector<KernelSeries> series_;
  DeviceSpec fitted_;
  bool is_fresh_;
  std::vector<std::string> columns_;
  std::vector<Row> rows_;
};

void CheckKernelFlags(const CalibrateFlags& flags) {
  if (flags.options.op || flags.machine || flags.max_large_error)
    throw BadInput(
        "--op, --only-topology and --max-large-error are for collectives, and these are timings of "
        "kernels");
  if (flags.out_file && !flags.options.topology)
    throw BadInput(
        "--out writes a machine with the fitted kernels, so give that machine as --topology");
}

}  // namespace

int CalibrateKernelsCommand(const CalibrateFlags& flags, const Console& console) {
  CheckKernelFlags(flags);
  CheckCalibrateFiles(flags);
  std::map<std::string, std::vector<KernelSeries>> devices;
  for (const std::string& path : flags.paths) {
    KernelTimingFile file = LoadKernelTimings(path, flags.options);
    for (const std::string& note : file.notes) console.out << "note: " << note << '\n';
    for (KernelSeries& series : file.series)
      devices[series.device.kind].push_back(std::move(series));
  }

  MeanError error;
  std::map<std::string, std::vector<PlottedKernel>> plot;
  std::string fitted_file;
  for (auto& [kind, series] : devices) {
    const DeviceReport report(std::move(series), flags);
    if (!flags.quiet) console.out << report.Rows();
    console.out << report.Summary() << report.Doubts() << '\n';
    plot[report.name()] = report.Points();
    for (const PlottedKernel& point : plot[report.name()])
      error.Add(point.simulated, point.measured);
    if (flags.out_file) fitted_file = TopologyFileWithKernels(flags.options, report.fitted());
  }
  console.out << "mean absolute error of the last column: " << error.ToString() << " over "
              << Counted(error.count(), "timing") << '\n';

  if (flags.svg_file) WriteFileAtomically(*flags.svg_file, PlotKernels(plot));
  if (flags.out_file) {
    WriteFileAtomically(*flags.out_file, Stamped(fitted_file, OutputKind::kFittedTopology));
    console.out << "wrote " << *flags.out_file << '\n';
  }
  if (!flags.max_error || error.percent() <= *flags.max_error) return kExitPassed;
  console.out << "FAILED: that is not within the error allowed\n";
  return kExitFailed;
}

}  // namespace podsim
