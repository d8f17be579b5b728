#include "podsim/sim/kernels/cost.h"

#include <algorithm>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"

namespace podsim {

absl::Status KernelCost::Validate() const {
  if (flops >= 0 && bytes >= 0 && time.value_or(Duration(0)).count() >= 0) return absl::OkStatus();
  return Refusal(Reason::kInvalidProgram, "a kernel's time, flops and bytes must not be negative");
}

Duration KernelCost::On(const DeviceFigures& figures) const {
  if (time) return *time;
  const double arithmetic = figures.flops ? flops / *figures.flops : 0;
  const double traffic =
      figures.memory_bandwidth ? static_cast<double>(bytes) / *figures.memory_bandwidth : 0;
  constexpr double kPicosecondsInASecond = 1e12;
  const int64_t work = SaturatingRound(std::max(arithmetic, traffic) * kPicosecondsInASecond);
  const int64_t launch = skips_launch ? 0 : figures.launch_overhead.value_or(Duration(0)).count();
  return Duration(SaturatingAdd(launch, work));
}

const CostModel& RooflineModel() {
  class Roofline final : public CostModel {
    Duration Estimate(const KernelCost& kernel, const DeviceSpec& device) const override {
      return kernel.On(device.figures);
    }
    bool reads_signatures() const override { return false; }
  };
  static const Roofline kModel;
  return kModel;
}

}  // namespace podsim
