// Each family is fitted by itself, with a pattern search. It tries to scale each figure, and each
// pair of figures, up and down by a step, and keeps what lowers the loss. When nothing does, the
// step is halved. The loss is the mean relative error, and a slight pull towards the start, which
// settles what the timings leave open.
// Figures that can stand in for each other may wander off together, so each is then held at its
// start in turn, and the search is run again.
#include "podsim/sim/kernels/kernel_fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

using namespace std::chrono_literals;

// Figures of the right order, to start from.
FamilyFigures RoundFigures(KernelFamily family) {
  switch (family) {
    case KernelFamily::kProduct:
      return {.floor = 3us,
              .peak_share = 0.8,
              .bandwidth_share = 0.8,
              .tile = 64,
              .extra_depth = 50,
              .idle_outputs = 1e5};
    case KernelFamily::kAttention:
      return {.floor = 10us,
              .peak_share = 0.7,
              .bandwidth_share = 0.8,
              .extra_depth = 50,
              .idle_outputs = 300};
    case KernelFamily::kElementwise:
      return {.floor = 2us, .bandwidth_share = 0.8};
    case KernelFamily::kRowwise:
      break;
  }
  return {.floor = 2us, .bandwidth_share = 0.6, .row_bandwidth = 20e9};
}

struct FittedNumber {
  std::optional<double> FamilyFigures::* figure;
  double least;
  double most;
  // The pull towards its start, in units of one timing's error. Shares vary little between devices.
  double pull;
};

// No large kernel beats its peak, or quite reaches the rate of the memory's pins. Timings of arrays
// that fit in a cache may say otherwise.
constexpr std::array<FittedNumber, 6> kFittedNumbers = {
    {{&FamilyFigures::peak_share, 0.001, 1, 0.1},
     {&FamilyFigures::narrow_peak_share, 0.001, 1, 0.1},
     {&FamilyFigures::bandwidth_share, 0.001, 0.95, 0.1},
     {&FamilyFigures::extra_depth, 1, 1e5, 0.02},
     {&FamilyFigures::idle_outputs, 1, 1e9, 0.01},
     {&FamilyFigures::row_bandwidth, 1e3, 1e14, 0.02}}};
constexpr double kPullOfTheFloor = 0.02;

// So that the figures are short in a file.
double ToThreeDigits(double value) {
  double scale = 1;
  while (value * scale < 100) scale *= 10;
  if (scale > 1) return std::floor((value * scale) + 0.5) / scale;
  while (value / scale >= 1000) scale *= 10;
  return std::floor((value / scale) + 0.5) * scale;
}

class FamilyFitter {
 public:
  FamilyFitter(const std::vector<KernelTiming>& timings, DeviceFigures device, KernelFamily family,
               const FamilyFigures& start)
      : timings_(timings), device_(std::move(device)), family_(family), start_(start) {
    device_.f16_kernels = {};
  }

  FamilyFigures Run() {
    Factors factors;
    factors.fill(1);
    double loss = Descend(factors, std::nullopt);
    for (size_t held = 0; held < factors.size(); ++held) {
      if (factors.at(held) == 1) continue;
      Factors tried = factors;
      tried.at(held) = 1;
      const double tried_loss = Descend(tried, held);
      if (tried_loss >= loss) continue;
      loss = tried_loss;
      factors = tried;
    }
    FamilyFigures fitted = Scaled(factors);
    // Figures that cannot follow the timings have nothing behind them.
    constexpr double kMostMeanError = 0.35;
    fitted.calibrated =
        SumOfErrors(fitted) <= kMostMeanError * static_cast<double>(timings_.size());
    return fitted;
  }

 private:
  // On the start's numbers, and then on its floor.
  using Factors = std::array<double, kFittedNumbers.size() + 1>;

  FamilyFigures Scaled(const Factors& factors) const {
    FamilyFigures figures = start_;
    for (size_t k = 0; k < kFittedNumbers.size(); ++k) {
      const auto& [figure, least, most, pull] = kFittedNumbers.at(k);
      if (std::optional<double>& value = figures.*figure)
        value = ToThreeDigits(std::clamp(std::max(*value, least) * factors.at(k), least, most));
    }
    // Causal attention of a sequence with itself is never bound by memory, so it cannot show this.
    if (family_ == KernelFamily::kAttention) figures.bandwidth_share = start_.bandwidth_share;
    constexpr double kLongestFloor = 1e9;
    const auto nanoseconds =
        static_cast<double>(std::max<int64_t>(1, ToNanoseconds(start_.floor.value())));
    figures.floor = std::chrono::nanoseconds(SaturatingRound(
        ToThreeDigits(std::clamp(nanoseconds * factors.back(), 1.0, kLongestFloor))));
    return figures;
  }

  // The same for a ratio and its inverse, like a logarithm, which would not round alike everywhere.
  static double Distance(double ratio) { return std::abs(ratio - 1) / std::sqrt(ratio); }

  double SumOfErrors(const FamilyFigures& figures) {
    KernelModel model;
    model[family_] = figures;
    device_.kernels = model;
    double sum = 0;
    for (const auto& [kernel, time] : timings_) {
      const double ratio =
          static_cast<double>(kernel.On(device_).count()) / static_cast<double>(time.count());
      sum += std::abs(ratio - 1);
    }
    return sum;
  }

  double Loss(const Factors& factors) {
    double loss = SumOfErrors(Scaled(factors));
    for (size_t k = 0; k < kFittedNumbers.size(); ++k)
      loss += kFittedNumbers.at(k).pull * Distance(factors.at(k));
    return loss + (kPullOfTheFloor * Distance(factors.back()));
  }

  // Returns the loss where it ends.
  double Descend(Factors& factors, std::optional<size_t> held) {
    constexpr int kHalvings = 8;
    std::vector<size_t> moving;
    for (size_t k = 0; k < factors.size(); ++k) {
      const bool is_set =
          k == kFittedNumbers.size() || (start_.*kFittedNumbers.at(k).figure).has_value();
      if (is_set && k != held) moving.push_back(k);
    }
    double loss = Loss(factors);
    double step = 1;
    for (int halving = 0; halving < kHalvings; ++halving) {
      while (Improve(factors, moving, 1 + step, loss)) continue;
      step /= 2;
    }
    return loss;
  }

  // Returns whether any move was kept.
  bool Improve(Factors& factors, const std::vector<size_t>& moving, double growth, double& loss) {
    constexpr double kLeastGain = 1e-6;
    const double before = loss;
    const auto try_move = [&](size_t first, double first_factor, size_t second,
                              double second_factor) {
      Factors moved = factors;
      moved.at(first) *= first_factor;
      if (second != first) moved.at(second) *= second_factor;
      const double tried = Loss(moved);
      if (tried >= loss - kLeastGain) return;
      loss = tried;
      factors = moved;
    };
    for (const size_t first : moving) {
      for (const size_t second : moving) {
        if (second < first) continue;
        for (const double first_factor : {growth, 1 / growth}) {
          try_move(first, first_factor, second, growth);
          try_move(first, first_factor, second, 1 / growth);
        }
      }
    }
    return loss < before;
  }

  const std::vector<KernelTiming>& timings_;
  DeviceFigures device_;
  KernelFamily family_;
  FamilyFigures start_;
};

}  // namespace

DeviceFigures FitKernelModel(const std::vector<KernelTiming>& timings, DeviceFigures device,
                             bool is_fresh) {
  // By whether they are of emulated f16, and by family.
  std::map<std::pair<bool, KernelFamily>, std::vector<KernelTiming>> families;
  for (const KernelTiming& timing : timings) {
    PODSIM_CHECK(timing.kernel.shape.has_value() && timing.time.count() > 0);
    const bool is_emulated =
        device.f16_kernels && timing.kernel.shape->precision == Precision::kF16;
    families[{is_emulated, timing.kernel.shape->family}].push_back(timing);
  }
  for (const auto& [key, of_family] : families) {
    const auto [is_emulated, family] = key;
    Shared<KernelModel>& fitted = is_emulated ? device.f16_kernels : device.kernels;
    KernelModel model = fitted.value_or({});
    KernelModel start = model;
    // The tile is the hardware's, and is not fitted.
    if (is_fresh) start[family] = {.tile = model[family].tile};
    KernelModel round;
    round[family] = RoundFigures(family);
    start.FillFrom(round);
    const auto is_narrow = [](const KernelTiming& timing) {
      return timing.kernel.shape->has_narrow_operands();
    };
    if (std::ranges::any_of(of_family, is_narrow) && !start[family].narrow_peak_share)
      start[family].narrow_peak_share = start[family].peak_share;
    model[family] = FamilyFitter(of_family, device, family, start[family]).Run();
    fitted = model;
  }
  return device;
}

}  // namespace podsim
