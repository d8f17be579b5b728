#include "podsim/tools/cli/calibration_plot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/runtime/calibration.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/tools/cli/svg.h"

namespace podsim {
namespace {

constexpr Svg::Point kPanel = {330, 250};
constexpr Svg::Point kPlot = {265, 180};
constexpr std::array<std::string_view, 7> kOpColours = {"#1f77b4", "#d2691e", "#2e8b57", "#9467bd",
                                                        "#777777", "#c2185b", "#777777"};

std::string_view ColourOf(CollectiveOp op) {
  return kOpColours.at(static_cast<size_t>(op) % kOpColours.size());
}

void DrawPanel(const std::vector<const ComparedSeries*>& panel, Svg::Point corner, Svg& svg) {
  // Powers of 2 for bytes, and of 10 for picoseconds.
  Svg::Point least = {64, 20};
  Svg::Point most;
  const auto powers = [](int64_t bytes, Duration time) {
    return Svg::Point{std::log2(static_cast<double>(std::max<int64_t>(bytes, 1))),
                      std::log10(static_cast<double>(std::max<int64_t>(time.count(), 1)))};
  };
  for (const ComparedSeries* series : panel) {
    for (size_t i = 0; i < series->simulated.size(); ++i) {
      for (const Duration time : {series->measured->rows[i].time, series->simulated[i]}) {
        const Svg::Point at = powers(series->measured->rows[i].bytes, time);
        least = {std::min(least.x, std::floor(at.x)), std::min(least.y, std::floor(at.y))};
        most = {std::max(most.x, at.x + 0.5), std::max(most.y, at.y + 0.1)};
      }
    }
  }
  const auto place = [&](Svg::Point at) {
    return Svg::Point{corner.x + (kPlot.x * (at.x - least.x) / (most.x - least.x)),
                      corner.y + (kPlot.y * (most.y - at.y) / (most.y - least.y))};
  };
  for (int power = static_cast<int>(least.y); power < std::min(most.y, 18.0); ++power) {
    const Svg::Point left = place({least.x, 1.0 * power});
    svg.Line({left, place({most.x, 1.0 * power})}, "#dddddd");
    svg.Text({left.x - 4, left.y}, FormatTime(Duration(SaturatingRound(std::pow(10, power)))),
             "end", 10);
  }
  const int step = most.x - least.x > 8 ? 5 : 2;
  for (int power = static_cast<int>(RoundUp(static_cast<int64_t>(least.x), step));
       power < std::min(most.x, 62.0); power += step) {
    const Svg::Point bottom = place({1.0 * power, least.y});
    svg.Line({bottom, place({1.0 * power, most.y})}, "#dddddd");
    svg.Text({bottom.x, bottom.y + 12}, FormatBytes(int64_t{1} << power), "middle", 10);
  }
  for (const ComparedSeries* series : panel) {
    std::vector<Svg::Point> line;
    for (size_t i = 0; i < series->simulated.size(); ++i) {
      const TimingSeries::Row& row = series->measured->rows[i];
      svg.Dot(place(powers(row.bytes, row.time)), 2, ColourOf(series->measured->op));
      line.push_back(place(powers(row.bytes, series->simulated[i])));
    }
    svg.Line(line, ColourOf(series->measured->op));
  }
  const TimingSeries& first = *panel[0]->measured;
  svg.Text({corner.x, corner.y - 14},
           Cat(first.topology.spec().name, ", ", first.group_size(), " devices"), "start", 12);
}

}  // namespace

std::string PlotCalibration(const std::vector<ComparedSeries>& series) {
  std::map<std::pair<std::string, int>, std::vector<const ComparedSeries*>> panels;
  std::set<CollectiveOp> ops;
  for (const ComparedSeries& one : series) {
    panels[{one.measured->topology.spec().name, one.measured->group_size()}].push_back(&one);
    ops.insert(one.measured->op);
  }
  Svg svg;
  svg.Text({10, 16}, "Dots are measured, and lines simulated.", "start", 12);
  constexpr double kLegendStep = 110;
  double x = 270;
  for (const CollectiveOp op : ops) {
    svg.Text({x, 16}, NameOf(op), "start", 12, ColourOf(op));
    x += kLegendStep;
  }
  constexpr int kAcross = 3;
  int count = 0;
  for (const auto& [key, panel] : panels) {
    const int row = count / kAcross;
    const int column = count % kAcross;
    DrawPanel(panel, {55 + (column * kPanel.x), 65 + (row * kPanel.y)}, svg);
    ++count;
  }
  return svg.ToString(
      {kAcross * kPanel.x, 30 + (static_cast<double>(CeilDivide(count, kAcross)) * kPanel.y)});
}

}  // namespace podsim
