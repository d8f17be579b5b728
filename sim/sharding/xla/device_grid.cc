#include "podsim/sim/sharding/xla/device_grid.h"

#include <algorithm>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"

namespace podsim {

absl::Status CheckDeviceGrid(const Shape& grid) {
  if (grid.size() > size_t{2} * limits::kRank) {
    return absl::InvalidArgumentError(Cat("has more axes than the limit of ", 2 * limits::kRank));
  }
  if (std::any_of(grid.begin(), grid.end(), [](int64_t size) { return size < 1; })) {
    return absl::InvalidArgumentError(Cat(Bracketed(grid), " has a size below 1"));
  }
  if (Product(grid) <= limits::kDevices) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat(Bracketed(grid), " holds more devices than the limit of ", limits::kDevices));
}

absl::StatusOr<std::vector<int>> IotaDevices(const Shape& dims, const Shape& perm) {
  PODSIM_RETURN_IF_ERROR(CheckDeviceGrid(dims));
  const std::vector<int> axes = CountUp(std::ssize(dims));
  if (!std::is_permutation(perm.begin(), perm.end(), axes.begin(), axes.end())) {
    return absl::InvalidArgumentError(Cat("the transposition ", Bracketed(perm),
                                          " must name each axis of ", Bracketed(dims), " once"));
  }
  return Transposed(CountUp(Product(dims)), dims, perm);
}

}  // namespace podsim
