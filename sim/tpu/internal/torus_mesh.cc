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

// For each logical axis, the factor that it draws from each physical axis.
using Draws = std::vector<Shape>;

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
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
    return Invalid("on a ", Join(torus.shape, "x"), " slice, JAX has contiguous submeshes for ",
                   possible.empty() ? "no shape" : Cat("only ", Join(possible, " and ")));
  }
  if (torus.shape[0] > 2) {
    torus.device_ids = Transposed(torus.device_ids, torus.shape, {0, 2, 1});
    std::swap(torus.shape[1], torus.shape[2]);
  }
  return absl::OkStatus();
}

// Gives each logical axis whole physical axes. Returns the logical axis that finds none, if any.
std::optional<size_t> DrawWholeAxes(const Shape& physical, const Shape& logical, Draws& draws) {
  // Axis 0 is the highest bit, so that the lexicographically first set is the largest number.
  const auto has = [&](unsigned set, size_t axis) {
    return (set >> (physical.size() - 1 - axis) & 1) != 0;
  };
  unsigned used = 0;
  for (size_t target = logical.size(); target-- > 0;) {
    unsigned best = 0;
    for (unsigned set = 1; set < 1U << physical.size(); ++set) {
      Shape draw = physical;
      for (size_t axis = 0; axis < draw.size(); ++axis)
        draw[axis] = has(set, axis) ? draw[axis] : 1;
      if ((set & used) != 0 || Product(draw) != logical[target]) continue;
      if (std::popcount(set) < std::popcount(best)) continue;
      best = set;
      draws[target] = draw;
    }
    if (best == 0 && logical[target] > 1) return target;
    used |= best;
  }
  return std::nullopt;
}

// The larger is JAX's choice.
auto Preference(const Shape& draw, const Shape& physical, const Shape& left) {
  int64_t whole_size = 1;
  int whole_count = 0;
  int64_t from_started = 1;
  for (size_t axis = 0; axis < draw.size(); ++axis) {
    if (draw[axis] == physical[axis] && draw[axis] > 1) {
      whole_size *= draw[axis];
      ++whole_count;
    }
    if (left[axis] < physical[axis]) from_started *= draw[axis];
  }
  return std::tuple(whole_size, whole_count, from_started, draw);
}

// Every way to draw `size` from what is left of the axes after those that `draw` has.
void ListDraws(const Shape& left, int64_t size, Shape& draw, Draws& found) {
  if (draw.size() == left.size()) {
    if (size == 1) found.push_back(draw);
    return;
  }
  const int64_t available = left[draw.size()];
  for (int64_t factor = 1; factor <= std::min(size, available); ++factor) {
    if (size % factor != 0 || available % factor != 0) continue;
    draw.push_back(factor);
    ListDraws(left, size / factor, draw, found);
    draw.pop_back();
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

absl::Status DrawFactors(const Shape& physical, const Shape& logical, Draws& draws) {
  Shape left = physical;
  for (size_t target = logical.size(); target-- > 0;) {
    Shape draw;
    Draws found;
    Shape as_factored = left;
    for (int64_t& size : as_factored) size = SizeAsJaxFactorsIt(size);
    ListDraws(as_factored, logical[target], draw, found);
    if (found.empty() || SizeAsJaxFactorsIt(logical[target]) != logical[target]) {
      return Invalid("JAX fails to split an axis of ", logical[target], " from the ",
                     Join(physical, "x"),
                     " box, since it misfactors sizes such as 10, 14 and 28\n  Choose other sizes "
                     "for the axes.");
    }
    draws[target] =
        *std::max_element(found.begin(), found.end(), [&](const auto& a, const auto& b) {
          return Preference(a, physical, left) < Preference(b, physical, left);
        });
    for (size_t axis = 0; axis < left.size(); ++axis) left[axis] /= draws[target][axis];
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DeviceGrid> PhysicalGrid(const std::vector<const DeviceSpec*>& devices) {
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
    is_filled = std::exchange(grid.device_ids[position], *devices[i]->id) < 0;
  }
  const std::string& kind = devices[0]->kind;
  const bool has_core_axis = kind == "TPU7x" || kind == "TPU7" || kind == "TPU8i" ||
                             (kind == "TPU v5p" && grid.shape[3] == 2);
  if (!has_core_axis) grid.shape.pop_back();
  if (!is_filled || (!has_core_axis && most[3] != 0)) {
    const bool has_slices = devices.front()->slice != devices.back()->slice;
    return Invalid("the ", devices.size(), " TPUs do not fill their ", Join(grid.shape, "x"),
                   " box, one to a place",
                   has_slices ? "\n  For several slices, give \"dcn_shape\"." : "");
  }
  return grid;
}

absl::StatusOr<std::vector<int>> FoldTorus(DeviceGrid torus, const MeshOptions& options) {
  const Shape& logical = options.shape;
  if (options.contiguous_submeshes) PODSIM_RETURN_IF_ERROR(KeepHostsTogether(torus, logical));
  const Shape& physical = torus.shape;
  Draws draws(logical.size(), Shape(physical.size(), 1));
  if (const std::optional<size_t> stuck = DrawWholeAxes(physical, logical, draws)) {
    if (!options.allow_split_physical_axes) {
      return WithHint(Invalid("axis ", *stuck, " of the mesh ", Bracketed(logical), " has size ",
                              logical[*stuck], ", which is no product of free axes of the ",
                              Join(physical, "x"), " slice"),
                      {"Choose another shape", "allow_split_physical_axes"});
    }
    PODSIM_RETURN_IF_ERROR(DrawFactors(physical, logical, draws));
  }
  // Split each physical axis into its draws, and gather the draws of each logical axis.
  Shape split(physical.size() * logical.size());
  Shape order;
  for (size_t target = 0; target < logical.size(); ++target) {
    for (size_t axis = 0; axis < physical.size(); ++axis) {
      split[order.emplace_back((axis * logical.size()) + target)] = draws[target][axis];
    }
  }
  return Transposed(torus.device_ids, split, order);
}

}  // namespace podsim
