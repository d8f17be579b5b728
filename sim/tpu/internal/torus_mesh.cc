// Lays a logical mesh on a physical torus, as JAX does. Each logical axis takes a factor of its
// size from each physical axis. The last logical axis is taken to carry the most traffic, so it
// chooses first, and it prefers whole physical axes, which keep their wrap-around links. For
// example, the mesh [8, 16] on a 4x4x8 torus gives its second axis x and y, and its first axis z.
#include "podsim/sim/tpu/internal/torus_mesh.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <tuple>

#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/tpu/tpu_mesh.h"

namespace podsim {
namespace {

// For each logical axis, the factor that it takes from each physical axis.
using AxisFactors = std::vector<Shape>;

template <typename... Pieces>
absl::Status InvalidTorus(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidMesh, pieces...);
}

CoreCoords PlaceOf(const DeviceSpec& device) {
  return {device.coords[0], device.coords[1], device.coords[2], device.core_on_chip};
}

absl::Status KeepHostsTogether(DeviceGrid& torus, Shape logical) {
  std::erase(logical, 1);
  const std::vector<std::pair<Shape, Shape>> known = {
      {{2, 2, 1}, {2, 2}},  {{2, 2, 4}, {4, 4}},  {{4, 4, 4}, {16, 4}},    {{4, 8, 8}, {64, 4}},
      {{4, 8, 8}, {4, 64}}, {{8, 8, 8}, {64, 8}}, {{8, 16, 16}, {256, 8}}, {{8, 16, 16}, {8, 256}}};
  std::vector<std::string> possible;
  for (const auto& [box, shape] : known) {
    if (box == torus.shape) possible.push_back(Bracketed(shape));
  }
  if (std::count(possible.begin(), possible.end(), Bracketed(logical)) == 0) {
    return InvalidTorus("on a ", Join(torus.shape, "x"),
                        " slice, JAX has contiguous submeshes for ",
                        possible.empty() ? "no shape" : Cat("only ", Join(possible, " and ")));
  }
  if (torus.shape[0] > 2) {
    torus.device_ids = Transposed(torus.device_ids, torus.shape, {0, 2, 1});
    std::swap(torus.shape[1], torus.shape[2]);
  }
  return absl::OkStatus();
}

// The sizes of a set of physical axes, with 1 for the others. Axis 0 is the set's highest bit, so
// that the lexicographically first set is the largest number.
Shape SizesOfAxes(const Shape& physical, unsigned set) {
  Shape sizes = physical;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const unsigned bit = 1U << (sizes.size() - 1 - axis);
    if ((set & bit) == 0) sizes[axis] = 1;
  }
  return sizes;
}

// Gives each logical axis whole physical axes: as many as it can, and of those the first set.
// Returns the logical axis that finds none, if any.
std::optional<int64_t> AssignWholeAxes(const Shape& physical, const Shape& logical,
                                       AxisFactors& factors) {
  const unsigned set_count = 1U << physical.size();
  unsigned used = 0;
  for (int64_t target = std::ssize(logical) - 1; target >= 0; --target) {
    unsigned best = 0;
    for (unsigned set = 1; set < set_count; ++set) {
      const Shape sizes = SizesOfAxes(physical, set);
      const bool fits = (set & used) == 0 && Product(sizes) == logical[target];
      if (fits && std::popcount(set) >= std::popcount(best)) {
        best = set;
        factors[target] = sizes;
      }
    }
    if (best == 0 && logical[target] > 1) return target;
    used |= best;
  }
  return std::nullopt;
}

// JAX chooses the greatest: the most devices in whole axes, then the most whole axes, and then the
// most from axes that are split already. `left` is what remains of each physical axis.
auto Preference(const Shape& factors, const Shape& physical, const Shape& left) {
  int64_t whole_size = 1;
  int whole_count = 0;
  int64_t from_split_axes = 1;
  for (size_t axis = 0; axis < factors.size(); ++axis) {
    if (factors[axis] == physical[axis] && factors[axis] > 1) {
      whole_size *= factors[axis];
      ++whole_count;
    }
    if (left[axis] < physical[axis]) from_split_axes *= factors[axis];
  }
  return std::tuple(whole_size, whole_count, from_split_axes, factors);
}

// Adds every way to extend `prefix` to all axes, by factors of what is left whose product is
// `size`.
void ListFactorings(const Shape& left, int64_t size, Shape& prefix, std::vector<Shape>& found) {
  if (prefix.size() == left.size()) {
    if (size == 1) found.push_back(prefix);
    return;
  }
  const int64_t available = left[prefix.size()];
  for (int64_t factor = 1; factor <= std::min(size, available); ++factor) {
    if (size % factor != 0 || available % factor != 0) continue;
    prefix.push_back(factor);
    ListFactorings(left, size / factor, prefix, found);
    prefix.pop_back();
  }
}

// What JAX 0.10 takes a size to be when it splits axes. Its search for prime factors stops just
// past the square root, and if a larger prime is then left, it forgets the others: 14 counts as 7.
int64_t SizeAsJaxFactorsIt(int64_t size) {
  int64_t left = size;
  for (int64_t factor = 2; (factor - 1) * (factor - 1) <= size; ++factor) {
    while (left % factor == 0) left /= factor;
  }
  return left == 1 ? size : left;
}

absl::Status AssignSplitAxes(const Shape& physical, const Shape& logical, AxisFactors& factors) {
  Shape left = physical;
  for (int64_t target = std::ssize(logical) - 1; target >= 0; --target) {
    Shape as_factored = left;
    for (int64_t& size : as_factored) size = SizeAsJaxFactorsIt(size);
    Shape prefix;
    std::vector<Shape> found;
    ListFactorings(as_factored, logical[target], prefix, found);
    if (found.empty() || SizeAsJaxFactorsIt(logical[target]) != logical[target]) {
      return InvalidTorus(
          "JAX fails to split an axis of ", logical[target], " from the ", Join(physical, "x"),
          " box, since it misfactors sizes such as 10, 14 and 28\n  Choose other sizes "
          "for the axes.");
    }
    factors[target] =
        *std::max_element(found.begin(), found.end(), [&](const auto& a, const auto& b) {
          return Preference(a, physical, left) < Preference(b, physical, left);
        });
    for (size_t axis = 0; axis < left.size(); ++axis) {
      PODSIM_CHECK(left[axis] % factors[target][axis] == 0);
      left[axis] /= factors[target][axis];
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DeviceGrid> PhysicalGrid(const std::vector<const DeviceSpec*>& devices) {
  PODSIM_CHECK(!devices.empty());
  CoreCoords least = PlaceOf(*devices[0]);
  CoreCoords most = least;
  for (const DeviceSpec* device : devices) {
    for (size_t axis = 0; axis < least.size(); ++axis) {
      least[axis] = std::min(least[axis], PlaceOf(*device)[axis]);
      most[axis] = std::max(most[axis], PlaceOf(*device)[axis]);
    }
  }
  DeviceGrid grid{.device_ids = std::vector<int>(devices.size(), -1)};
  for (size_t axis = 0; axis < least.size(); ++axis) {
    grid.shape.push_back(int64_t{most[axis]} - least[axis] + 1);
  }
  bool is_filled = Product(grid.shape) == std::ssize(devices);
  for (size_t i = 0; is_filled && i < devices.size(); ++i) {
    int64_t position = 0;
    for (size_t axis = 0; axis < least.size(); ++axis) {
      position = (position * grid.shape[axis]) + (PlaceOf(*devices[i])[axis] - least[axis]);
    }
    const bool is_taken = grid.device_ids[position] >= 0;
    if (is_taken) is_filled = false;
    grid.device_ids[position] = *devices[i]->id;
  }
  constexpr int kCoreAxis = 3;
  const std::string& kind = devices[0]->kind;
  const bool has_core_axis = kind == "TPU7x" || kind == "TPU7" || kind == "TPU8i" ||
                             (kind == "TPU v5p" && grid.shape[kCoreAxis] == 2);
  if (!has_core_axis) grid.shape.pop_back();
  if (!is_filled || (!has_core_axis && most[kCoreAxis] != 0)) {
    const bool has_slices = devices.front()->slice != devices.back()->slice;
    return InvalidTorus("the ", devices.size(), " TPUs do not fill their ", Join(grid.shape, "x"),
                        " box, one to a place",
                        has_slices ? "\n  For several slices, give \"dcn_shape\"." : "");
  }
  return grid;
}

absl::StatusOr<std::vector<int>> FoldTorus(DeviceGrid torus, const MeshOptions& options) {
  const Shape& logical = options.shape;
  if (options.contiguous_submeshes) PODSIM_RETURN_IF_ERROR(KeepHostsTogether(torus, logical));
  const Shape& physical = torus.shape;
  AxisFactors factors(logical.size(), Shape(physical.size(), 1));
  if (const std::optional<int64_t> stuck = AssignWholeAxes(physical, logical, factors)) {
    if (!options.allow_split_physical_axes) {
      return WithHint(
          InvalidTorus("axis ", *stuck, " of the mesh ", Bracketed(logical), " has size ",
                       logical[*stuck], ", which is no product of free axes of the ",
                       Join(physical, "x"), " slice"),
          {"Choose another shape", "allow_split_physical_axes"});
    }
    PODSIM_RETURN_IF_ERROR(AssignSplitAxes(physical, logical, factors));
  }
  // Split each physical axis into its factors, and gather the factors of each logical axis.
  Shape split(physical.size() * logical.size());
  Shape order;
  for (size_t target = 0; target < logical.size(); ++target) {
    for (size_t axis = 0; axis < physical.size(); ++axis) {
      const auto part = static_cast<int64_t>((axis * logical.size()) + target);
      split[part] = factors[target][axis];
      order.push_back(part);
    }
  }
  // The logical axes have used up every physical one.
  PODSIM_CHECK(Product(split) == std::ssize(torus.device_ids));
  return Transposed(torus.device_ids, split, order);
}

}  // namespace podsim
