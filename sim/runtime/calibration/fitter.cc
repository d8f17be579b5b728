#include "podsim/sim/runtime/calibration/fitter.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <utility>

#include "podsim/sim/base/support/random.h"
#include "podsim/sim/runtime/calibration/timing_error.h"

namespace podsim {
namespace {

// A figure that the fit may move. Times are in nanoseconds.
struct Knob {
  Duration* time = nullptr;
  double* number = nullptr;
  // Its changes are measured against its value plus this, so that it can leave 0.
  double floor = 0;
  double most = 1e15;
  double grain = 1;

  double Get() const {
    return time != nullptr ? static_cast<double>(time->count()) / 1000 : *number;
  }
  void Set(double value) const {
    const double grains =
        std::floor((std::clamp(value, time != nullptr ? 0 : grain, most) / grain) + 0.5);
    if (time != nullptr) *time = std::chrono::nanoseconds(static_cast<int64_t>(grains));
    if (number != nullptr) *number = grain < 1 ? grains / std::floor(1 / grain) : grains * grain;
  }
};

std::vector<Knob> KnobsOf(CollectiveModel& model) {
  const auto time = [](Duration& figure) { return Knob{.time = &figure, .floor = 1000}; };
  const auto share = [](double& figure) {
    return Knob{.number = &figure, .most = 1, .grain = 0.001};
  };
  std::vector<Knob> knobs = {time(model.launch_overhead),
                             {.number = &model.channel_bandwidth, .grain = 1e8},
                             share(model.network_efficiency),
                             share(model.tree_efficiency),
                             share(model.all_to_all_efficiency)};
  for (Protocol* protocol :
       {&model.ll, &model.ll128, &model.simple, model.in_switch ? &*model.in_switch : nullptr}) {
    if (protocol == nullptr) continue;
    // The launch overhead stands for the first protocol's setup.
    if (protocol != &model.ll) knobs.push_back(time(protocol->setup));
    knobs.insert(knobs.end(), {time(protocol->hop_latency), time(protocol->network_hop_latency),
                               share(protocol->efficiency)});
  }
  return knobs;
}

// A seeded random descent on the closed form. It uses only arithmetic that rounds alike everywhere.
class Fitter {
 public:
  Fitter(const std::vector<MeasuredDemands>& series, const CollectiveModel& start)
      : model_(start), knobs_(KnobsOf(model_)), start_(Values()), series_(series) {}

  CollectiveModel Run() {
    constexpr int kStarts = 6;
    std::pair<double, std::vector<double>> best = {Loss(), start_};
    for (int attempt = 0; attempt < kStarts; ++attempt) {
      Restore(start_);
      const double loss = Descend();
      if (loss < best.first) best = {loss, Values()};
    }
    Restore(best.second);
    // Whatever wandered off to no purpose goes back.
    for (size_t i = 0; i < knobs_.size(); ++i) {
      const double before = Loss();
      knobs_[i].Set(start_[i]);
      if (Loss() > before) knobs_[i].Set(best.second[i]);
    }
    return model_;
  }

 private:
  std::vector<double> Values() const {
    std::vector<double> values;
    for (const Knob& knob : knobs_) values.push_back(knob.Get());
    return values;
  }

  void Restore(const std::vector<double>& values) {
    for (size_t i = 0; i < knobs_.size(); ++i) knobs_[i].Set(values[i]);
  }

  double Descend() {
    constexpr int kSteps = 20000;
    double loss = Loss();
    for (int step = 0; step < kSteps; ++step) {
      const std::vector<double> before = Values();
      const double reach = 2.0 / static_cast<double>(uint64_t{1} << random_.Below(9));
      for (uint64_t moves = 1 + random_.Below(3); moves > 0; --moves) {
        const Knob& knob = knobs_[random_.Below(knobs_.size())];
        const double factor = 1 + (reach * random_.Uniform());
        knob.Set(((knob.Get() + knob.floor) * (random_.Below(2) == 0 ? factor : 1 / factor)) -
                 knob.floor);
      }
      const double tried = Loss();
      // Early on, a slightly worse model is kept too, which gets out of shallow dips.
      const double slack = std::max(0.0, 0.02 * (1 - (2.0 * step / kSteps))) * random_.Uniform();
      tried < loss * (1 + slack) ? void(loss = tried) : Restore(before);
    }
    return loss;
  }

  // Large sizes count double. A slight pull towards the start settles what the rows leave open.
  double Loss() const {
    // The protocols keep their parts: each trades latency for efficiency against the one before.
    // A tree loads a link at most twice as much as a ring.
    const auto picos = [](Duration time) { return static_cast<double>(time.count()); };
    const auto excess = [](double figure, double bound) {
      return std::max(0.0, (figure / std::max(bound, 1e-3)) - 1);
    };
    double sum = 100 * (excess(model_.ll.efficiency, model_.ll128.efficiency) +
                        excess(model_.ll128.efficiency, model_.simple.efficiency) +
                        excess(picos(model_.ll.hop_latency), picos(model_.ll128.hop_latency)) +
                        excess(picos(model_.ll128.hop_latency), picos(model_.simple.hop_latency)) +
                        excess(0.5, model_.tree_efficiency));
    double weights = 0;
    for (const auto& [series, demands] : series_) {
      for (const TimingSeries::Row& row : series->rows) {
        double picos = std::numeric_limits<double>::max();
        for (const Demand& demand : demands)
          picos = std::min(picos, FastestPace(demand, model_, row.bytes).total_picos);
        const double weight = row.bytes >= TimingError::kLargeBytes ? 2 : 1;
        sum += weight * std::abs((picos / static_cast<double>(row.time.count())) - 1);
        weights += weight;
      }
    }
    for (size_t i = 0; i < knobs_.size(); ++i) {
      const double ratio = (knobs_[i].Get() + knobs_[i].floor) / (start_[i] + knobs_[i].floor);
      sum += 0.05 * std::abs(ratio - 1) / std::sqrt(ratio);
    }
    return sum / weights;
  }

  CollectiveModel model_;
  std::vector<Knob> knobs_;
  std::vector<double> start_;
  const std::vector<MeasuredDemands>& series_;
  RandomStream random_{0, "calibration"};
};

}  // namespace

CollectiveModel FitToClosedForm(const std::vector<MeasuredDemands>& series,
                                const CollectiveModel& start) {
  return Fitter(series, start).Run();
}

}  // namespace podsim
