#include "podsim/sim/training/planning/block_times.h"

#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"

namespace podsim {
namespace {

// A part may be saturated, and several parts must still add up.
constexpr Duration kLongestPart(kSaturated / 8);

void AddScaled(Duration& total, Duration time, double factor) {
  const Duration scaled(SaturatingRound(static_cast<double>(time.count()) * factor));
  total = std::min(total + std::min(scaled, kLongestPart), kLongestPart);
}

bool IsProduct(const BlockKernel& kernel) {
  return kernel.cost.shape && kernel.cost.shape->family == KernelFamily::kProduct;
}

}  // namespace

BlockTimes::BlockTimes(const TrainingPlan& plan, const CostModel& model, const DeviceSpec& device)
    : plan_(plan), model_(model), device_(device), fitted_(OverheadsFor(plan.job, device)) {}

void BlockTimes::Count(const BlockKernel& kernel, ComputeTimes& times) const {
  const Duration time = model_.TimeOf(kernel.cost, device_);
  const StackOverheads& overheads = fitted_.overheads;
  if (kernel.is_attention) {
    AddScaled(times.attention, time, overheads.attention_factor.value());
  } else if (IsProduct(kernel)) {
    AddScaled(times.products, time, overheads.product_factor.value());
  } else {
    AddScaled(times.elementwise, time, overheads.elementwise_factor.value());
  }
}

Duration BlockTimes::TimeOf(const BlockKernel& kernel) const {
  ComputeTimes times;
  Count(kernel, times);
  return times.total();
}

// The host launches kernels ahead of the device, which waits only if the host is the slower.
ComputeTimes BlockTimes::TimesOf(const BlockPass& pass) const {
  // In forward passes of one layer.
  constexpr double kLaunchOfACollective = 0.25;
  ComputeTimes times;
  double launches = pass.launches;
  for (const auto& op : pass.ops) {
    if (const BlockKernel* kernel = KernelOf(op)) Count(*kernel, times);
    if (std::holds_alternative<BlockCollective>(op)) launches += kLaunchOfACollective;
  }
  AddScaled(times.host, fitted_.overheads.layer_launch.value(), launches);
  times.launch_gaps = std::max(Duration(0), times.host - times.total());
  return times;
}

BlockKernel BlockTimes::OptimizerKernel(int stage) const {
  // In f32: the gradient is read for its norm and again for the update, which reads and writes the
  // weight and both moments.
  constexpr int64_t kBytesPerParameter = 32;
  return {"optimizer",
          {.bytes = kBytesPerParameter * plan_.OwnedParameters(plan_.RunsOfStage(stage)),
           .shape = KernelShape::Elementwise(Precision::kF32)}};
}

ComputeTimes BlockTimes::TimesOfStage(int stage) const {
  ComputeTimes total;
  for (const auto& [block, count] : plan_.RunsOfStage(stage)) {
    const double repeats = static_cast<double>(count) * plan_.layout.micro_batches;
    for (const BlockPass* pass : {&block->forward, &block->backward}) {
      const ComputeTimes once = TimesOf(*pass);
      for (const auto part :
           {&ComputeTimes::products, &ComputeTimes::attention, &ComputeTimes::elementwise,
            &ComputeTimes::launch_gaps, &ComputeTimes::host}) {
        AddScaled(total.*part, once.*part, repeats);
      }
    }
  }
  Count(OptimizerKernel(stage), total);
  AddScaled(total.step_overhead, step_overhead(), 1);
  return total;
}

bool BlockTimes::HasCalibratedKernels() const {
  return std::ranges::all_of(plan_.blocks.layer.forward.ops, [&](const auto& op) {
    const BlockKernel* kernel = KernelOf(op);
    return kernel == nullptr || kernel->cost.IsCalibratedOn(device_.figures);
  });
}

}  // namespace podsim
