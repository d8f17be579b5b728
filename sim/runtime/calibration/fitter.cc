// Fits a CollectiveModel to measured times by threshold accepting, a relative of simulated
// annealing. Each step scales a few parameters by random factors, and is kept if the loss is no
// worse than a threshold that falls to nothing. The best of several descents wins.
//
// The loss has three terms: the relative error of the closed form in pipeline.h, a penalty for
// implausible figures, and a slight pull towards the start, which settles what the rows leave open.
//
// The search is seeded, and uses only arithmetic that rounds alike everywhere.
#include "podsim/sim/runtime/calibration/fitter.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "podsim/sim/base/support/random.h"
#include "podsim/sim/runtime/calibration/timing_error.h"

namespace podsim {
namespace {

// A figure that the fit may move: either a time, in nanoseconds, or a number.
struct FitParameter {
  Duration* time = nullptr;
  double* number = nullptr;
  // Its changes are measured against its value plus this, so that it can leave 0.
  double offset = 0;
  double most = 1e15;
  // Its values are multiples of this.
  double resolution = 1;

  double Get() const {
    constexpr double kPicosPerNano = 1000;
    return time != nullptr ? static_cast<double>(time->count()) / kPicosPerNano : *number;
  }

  void Set(double value) const {
    const double least = time != nullptr ? 0 : resolution;
    const double multiple = std::floor((std::clamp(value, least, most) / resolution) + 0.5);
    if (time != nullptr) {
      *time = std::chrono::nanoseconds(static_cast<int64_t>(multiple));
    } else if (resolution < 1) {
      // Dividing gives the double nearest to a short decimal, which multiplying may not.
      *number = multiple / std::floor(1 / resolution);
    } else {
      *number = multiple * resolution;
    }
  }
};

std::vector<FitParameter> ParametersOf(CollectiveModel& model) {
  const auto time = [](Duration& figure) { return FitParameter{.time = &figure, .offset = 1000}; };
  const auto share = [](double& figure) {
    return FitParameter{.number = &figure, .most = 1, .resolution = 0.001};
  };
  std::vector<FitParameter> parameters = {time(model.launch_overhead),
                                          share(model.network_efficiency)};
  if (model.has_one_protocol()) {
    // A latency and an efficiency are all that the few timings of such a library can settle.
    parameters.push_back(time(model.simple.hop_latency));
    parameters.push_back(share(model.simple.efficiency));
    if (model.point_to_point) parameters.push_back(share(model.point_to_point->efficiency));
    return parameters;
  }
  parameters.push_back({.number = &model.channel_bandwidth, .resolution = 1e8});
  parameters.push_back(share(model.tree_efficiency));
  parameters.push_back(share(model.network_ring_efficiency));
  parameters.push_back(share(model.network_send_efficiency));
  std::vector<Protocol*> protocols = {&model.ll, &model.ll128, &model.simple};
  if (model.in_switch) protocols.push_back(&*model.in_switch);
  if (model.point_to_point) {
    protocols.push_back(&*model.point_to_point);
  } else {
    parameters.push_back(share(model.all_to_all_efficiency));
  }
  for (Protocol* protocol : protocols) {
    // The launch overhead stands for the first protocol's setup.
    if (protocol != &model.ll) parameters.push_back(time(protocol->setup));
    parameters.push_back(time(protocol->hop_latency));
    parameters.push_back(time(protocol->network_hop_latency));
    parameters.push_back(share(protocol->efficiency));
    // The two for small sizes send their data as it comes, and not in chunks.
    if (protocol != &model.ll && protocol != &model.ll128)
      parameters.push_back(time(protocol->ramp));
  }
  return parameters;
}

// 0 if the figure is within its bound.
double Excess(double figure, double bound) {
  constexpr double kLeastBound = 1e-3;
  return std::max(0.0, (figure / std::max(bound, kLeastBound)) - 1);
}

double ExcessTime(Duration figure, Duration bound) {
  return Excess(static_cast<double>(figure.count()), static_cast<double>(bound.count()));
}

// 0 if the figures keep their meaning. Each protocol trades latency for efficiency against the one
// before, and a tree loads a link at most twice as much as a ring.
double Implausibility(const CollectiveModel& model, std::optional<double> memory_bandwidth) {
  if (model.has_one_protocol()) return 0;
  constexpr double kLeastTreeEfficiency = 0.5;
  // Below this, a protocol would serve only the very smallest sizes, and be as good as lost.
  constexpr double kLeastEfficiency = 0.1;
  double sum = Excess(kLeastEfficiency, model.ll.efficiency) +
               Excess(kLeastTreeEfficiency, model.tree_efficiency);
  for (const auto& [quicker, leaner] :
       {std::pair(&model.ll, &model.ll128), std::pair(&model.ll128, &model.simple)}) {
    sum += Excess(quicker->efficiency, leaner->efficiency);
    sum += ExcessTime(quicker->hop_latency, leaner->hop_latency);
    sum += ExcessTime(quicker->network_hop_latency, leaner->network_hop_latency);
  }
  // Sums in the switch cross the network as the simple protocol's do.
  if (model.in_switch)
    sum += ExcessTime(model.in_switch->network_hop_latency, model.simple.network_hop_latency);
  if (!memory_bandwidth) return sum;
  // A copy reads and writes each byte, and keeps the memory well in use. One size of group cannot
  // tell it from the links' efficiency, so this is all that then holds it in place.
  constexpr double kLeastMemoryUse = 0.6;
  const double memory_use = 2 * model.channels * model.channel_bandwidth / *memory_bandwidth;
  return sum + Excess(kLeastMemoryUse, memory_use) + Excess(memory_use, 1);
}

std::optional<double> MemoryBandwidthOf(const TimingSeries& series) {
  const Topology& machine = series.topology;
  return machine.device(*machine.IndexOfId(series.group[0])).figures.memory_bandwidth;
}

class Fitter {
 public:
  Fitter(const std::vector<MeasuredDemands>& series, const CollectiveModel& start)
      : model_(start),
        has_one_protocol_(start.has_one_protocol()),
        parameters_(ParametersOf(model_)),
        start_(Values()),
        series_(series),
        memory_bandwidth_(MemoryBandwidthOf(*series[0].series)) {}

  CollectiveModel Run() {
    constexpr int kDescents = 6;
    double best_loss = Loss();
    std::vector<double> best = start_;
    for (int descent = 0; descent < kDescents; ++descent) {
      Restore(start_);
      const double loss = Descend();
      if (loss < best_loss) {
        best_loss = loss;
        best = Values();
      }
    }
    Restore(best);
    // Whatever wandered off to no purpose goes back.
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const double loss_if_moved = Loss();
      parameters_[i].Set(start_[i]);
      if (Loss() > loss_if_moved) parameters_[i].Set(best[i]);
    }
    return Model();
  }

 private:
  // Of a library with one protocol, only `simple` is a parameter.
  const CollectiveModel& Model() {
    if (has_one_protocol_) {
      model_.ll = model_.simple;
      model_.ll128 = model_.simple;
    }
    return model_;
  }

  std::vector<double> Values() const {
    std::vector<double> values;
    for (const FitParameter& parameter : parameters_) values.push_back(parameter.Get());
    return values;
  }

  void Restore(const std::vector<double>& values) {
    for (size_t i = 0; i < parameters_.size(); ++i) parameters_[i].Set(values[i]);
  }

  // The size of a step is drawn from several powers of two, so that coarse and fine ones mix.
  void TakeRandomStep() {
    constexpr double kLargestStep = 2;
    constexpr int kStepSizes = 9;
    constexpr int kMostParametersMoved = 3;
    const uint64_t halvings = random_.Below(kStepSizes);
    const double step_size = kLargestStep / static_cast<double>(uint64_t{1} << halvings);
    const uint64_t moves = 1 + random_.Below(kMostParametersMoved);
    for (uint64_t move = 0; move < moves; ++move) {
      const FitParameter& parameter = parameters_[random_.Below(parameters_.size())];
      const double growth = 1 + (step_size * random_.Uniform());
      const bool grows = random_.Below(2) == 0;
      const double factor = grows ? growth : 1 / growth;
      parameter.Set(((parameter.Get() + parameter.offset) * factor) - parameter.offset);
    }
  }

  // Returns the loss where it ends.
  double Descend() {
    constexpr int kSteps = 20000;
    constexpr double kFirstThreshold = 0.02;
    double loss = Loss();
    for (int step = 0; step < kSteps; ++step) {
      const std::vector<double> before = Values();
      TakeRandomStep();
      const double tried = Loss();
      // In the first half, a slightly worse model is kept too, which gets out of shallow dips.
      const double threshold = std::max(0.0, kFirstThreshold * (1 - (2.0 * step / kSteps)));
      const double slack = threshold * random_.Uniform();
      const bool is_accepted = tried < loss * (1 + slack);
      if (is_accepted) {
        loss = tried;
      } else {
        Restore(before);
      }
    }
    return loss;
  }

  // The library runs the fastest of its schedules.
  double PredictedPicos(const std::vector<Demand>& demands, int64_t bytes) const {
    double picos = std::numeric_limits<double>::max();
    for (const Demand& demand : demands)
      picos = std::min(picos, FastestEstimate(demand, model_, bytes).total_picos);
    return picos;
  }

  // The weights are in units of one small row.
  double Loss() {
    constexpr double kImplausibilityWeight = 100;
    constexpr double kLargeRowWeight = 2;
    constexpr double kDriftWeight = 0.15;
    double sum = kImplausibilityWeight * Implausibility(Model(), memory_bandwidth_);
    double row_weights = 0;
    for (const auto& [series, demands] : series_) {
      for (const TimingSeries::Row& row : series->rows) {
        const double ratio =
            PredictedPicos(demands, row.bytes) / static_cast<double>(row.time.count());
        const double weight = row.bytes >= TimingError::kLargeBytes ? kLargeRowWeight : 1;
        sum += weight * std::abs(ratio - 1);
        row_weights += weight;
      }
    }
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const FitParameter& parameter = parameters_[i];
      const double ratio = (parameter.Get() + parameter.offset) / (start_[i] + parameter.offset);
      // The same for a ratio and its inverse, like a logarithm, which would not round alike.
      sum += kDriftWeight * std::abs(ratio - 1) / std::sqrt(ratio);
    }
    return sum / row_weights;
  }

  CollectiveModel model_;
  bool has_one_protocol_;
  // They point into `model_`.
  std::vector<FitParameter> parameters_;
  std::vector<double> start_;
  const std::vector<MeasuredDemands>& series_;
  std::optional<double> memory_bandwidth_;
  RandomStream random_{0, "calibration"};
};

}  // namespace

CollectiveModel FitToClosedForm(const std::vector<MeasuredDemands>& series,
                                const CollectiveModel& start) {
  return Fitter(series, start).Run();
}

}  // namespace podsim
