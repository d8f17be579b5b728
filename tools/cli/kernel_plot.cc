#include "podsim/tools/cli/kernel_plot.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/tools/cli/svg.h"

namespace podsim {
namespace {

constexpr Svg::Point kDevicePanel = {330, 190};
constexpr Svg::Point kDevicePlot = {265, 130};
constexpr std::array<std::string_view, kKernelFamilyNames.size()> kFamilyColours = {
    "#1f77b4", "#d2691e", "#2e8b57", "#9467bd"};
// The axes span these powers of 10 of picoseconds, and this power of 2 of the ratio each way. A
// point beyond them is drawn on the edge.
constexpr int kLeastPower = 6;
constexpr int kMostPower = 12;
constexpr double kMostDoublings = 1.25;

void DrawDevice(const std::string& name, const std::vector<PlottedKernel>& points,
                Svg::Point corner, Svg& svg) {
  const auto place = [&](double power, double ratio) {
    const double across = std::clamp((power - kLeastPower) / (kMostPower - kLeastPower), 0.0, 1.0);
    const double down = std::clamp((1 - (std::log2(ratio) / kMostDoublings)) / 2, 0.0, 1.0);
    return Svg::Point{corner.x + (kDevicePlot.x * across), corner.y + (kDevicePlot.y * down)};
  };
  for (const double ratio : {0.5, 0.8, 1.0, 1.25, 2.0}) {
    const Svg::Point left = place(kLeastPower, ratio);
    svg.Line({left, place(kMostPower, ratio)}, ratio == 1 ? "#777777" : "#dddddd");
    svg.Text({left.x - 4, left.y}, Cat(ratio), "end", 10);
  }
  for (int power = kLeastPower; power <= kMostPower; power += 2) {
    const Duration time(SaturatingRound(std::pow(10, power)));
    svg.Text({place(power, 1).x, corner.y + kDevicePlot.y + 12}, FormatTime(time), "middle", 10);
  }
  for (const auto& [family, measured, simulated] : points) {
    const auto picoseconds = static_cast<double>(measured.count());
    const double ratio = static_cast<double>(std::max<int64_t>(simulated.count(), 1)) / picoseconds;
    svg.Dot(place(std::log10(picoseconds), ratio), 1.5,
            kFamilyColours.at(static_cast<size_t>(family)));
  }
  svg.Text({corner.x, corner.y - 10}, name, "start", 12);
}

}  // namespace

std::string PlotKernels(const std::map<std::string, std::vector<PlottedKernel>>& devices) {
  constexpr int kAcross = 3;
  constexpr double kLegendStep = 100;
  Svg svg;
  svg.Text({10, 16}, "Simulated over measured time, by the measured time.", "start", 12);
  for (size_t k = 0; k < kKernelFamilyNames.size(); ++k)
    svg.Text({400 + (kLegendStep * static_cast<double>(k)), 16}, kKernelFamilyNames.at(k), "start",
             12, kFamilyColours.at(k));
  int count = 0;
  for (const auto& [name, points] : devices) {
    const int row = count / kAcross;
    const int column = count % kAcross;
    DrawDevice(name, points, {45 + (column * kDevicePanel.x), 60 + (row * kDevicePanel.y)}, svg);
    ++count;
  }
  return svg.ToString({kAcross * kDevicePanel.x,
                       30 + (static_cast<double>(CeilDivide(count, kAcross)) * kDevicePanel.y)});
}

}  // namespace podsim
