#pragma once

#include <cmath>
#include <optional>

#include "podsim/sim/runtime/calibration.h"

namespace podsim {

// Mean absolute errors, as shares of the measured time.
class TimingError {
 public:
  static constexpr int64_t kLargeBytes = int64_t{16} << 20;

  void Add(const TimingSeries::Row& measured, Duration simulated) {
    const double error = std::abs(
        (static_cast<double>(simulated.count()) / static_cast<double>(measured.time.count())) - 1);
    all_.Add(error);
    if (measured.bytes >= kLargeBytes) large_.Add(error);
  }
  std::optional<double> overall() const { return all_.Mean(); }
  // Of the rows from kLargeBytes.
  std::optional<double> large() const { return large_.Mean(); }

 private:
  struct Sum {
    double total = 0;
    int count = 0;
    void Add(double error) {
      total += error;
      ++count;
    }
    std::optional<double> Mean() const {
      return count == 0 ? std::nullopt : std::optional(total / count);
    }
  };

  Sum all_;
  Sum large_;
};

}  // namespace podsim
