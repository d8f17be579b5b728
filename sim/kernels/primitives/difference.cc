#include "podsim/sim/kernels/primitives/difference.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "podsim/sim/kernels/primitives/elementwise.h"

namespace podsim {
namespace {

// As a share of a tensor's largest element.
double ToleranceOfSums(DType dtype) {
  constexpr double kQuarter = 0.25;
  constexpr double kHalf = 0.03;
  constexpr double kSingle = 1e-4;
  constexpr double kDouble = 1e-11;
  if (SizeOf(dtype) <= 2) return SizeOf(dtype) == 1 ? kQuarter : kHalf;
  return SizeOf(dtype) == 4 ? kSingle : kDouble;
}

}  // namespace

std::optional<std::string> DescribeDifference(const Tensor& distributed, const Tensor& alone) {
  if (distributed.dtype() != alone.dtype() || distributed.shape() != alone.shape())
    return Cat("it is ", distributed.TypeString(), ", and on one device ", alone.TypeString());
  if (!distributed.has_values() || !alone.has_values() || distributed == alone) return std::nullopt;
  const auto describe = [&](size_t part, auto ours, auto theirs) {
    const size_t element = IsComplex(alone.dtype()) ? part / 2 : part;
    return Cat("its element ", element, " is ", ours, ", and on one device ", theirs);
  };
  const DType dtype = RealTypeOf(alone.dtype());
  if (!IsFloat(dtype)) {
    const std::vector<int64_t> ours = IntegersOf(distributed);
    const std::vector<int64_t> theirs = IntegersOf(alone);
    const auto [own, other] = std::ranges::mismatch(ours, theirs);
    if (own == ours.end()) return std::nullopt;
    return describe(own - ours.begin(), *own, *other);
  }

  // Sums that cancel leave a result that is smaller than its rounding error.
  const std::vector<double> ours = distributed.ToDoubles();
  const std::vector<double> theirs = alone.ToDoubles();
  double scale = 0;
  for (const double value : theirs)
    scale = std::isfinite(value) ? std::max(scale, std::fabs(value)) : scale;
  constexpr double kLeastScale = 0.01;
  const double tolerance = ToleranceOfSums(dtype) * (scale + kLeastScale);
  for (size_t i = 0; i < ours.size(); ++i) {
    const bool is_same = ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]));
    const bool is_near = std::fabs(ours[i] - theirs[i]) <= tolerance;
    if (!is_same && !is_near) return describe(i, ours[i], theirs[i]);
  }
  return std::nullopt;
}

}  // namespace podsim
