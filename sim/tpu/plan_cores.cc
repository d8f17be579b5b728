// TensorFlow's device_assignment(). Each replica is a box of cores, and the boxes form a grid
// within the mesh. They are numbered in one of three orders:
//
// - Ring: neighbours in the order are neighbours in the mesh, both among replicas and within one.
// - Mesh: along each axis in turn. With a stride, neighbouring replicas interleave.
// - Task order, for a mesh with missing TPUs, which has no boxes to speak of.
#include "podsim/sim/tpu/plan_cores.h"

#include <algorithm>
#include <cmath>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/tpu/internal/tpu_system.h"

namespace podsim {
namespace {

// x, y, z, and the core within a chip.
constexpr int kMeshAxes = 4;
constexpr int kCoreAxis = 3;
constexpr std::array<int, kMeshAxes> kFastestFirst = {kCoreAxis, 0, 1, 2};

template <typename... Pieces>
absl::Status InvalidPlan(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidCoreAssignment, pieces...);
}

// Visits a plane but for its origin: a snake along `across`, then back down its first column.
std::vector<CoreCoords> TourPlane(const CoreCoords& box, int across, int down, int z) {
  std::vector<CoreCoords> tour;
  const auto visit = [&](int column, int row) {
    CoreCoords& at = tour.emplace_back(CoreCoords{0, 0, z, 0});
    at[across] = column;
    at[down] = row;
  };
  for (int row = 0; row < box[down]; ++row) {
    for (int step = 1; step < box[across]; ++step) {
      visit(row % 2 == 0 ? step : box[across] - step, row);
    }
  }
  for (int row = box[down] - 1; row > 0; --row) visit(0, row);
  return tour;
}

// The chips of a box, each beside the next wherever its sides allow a closed tour.
std::vector<CoreCoords> RingThrough(const CoreCoords& box) {
  std::vector<int> long_axes;
  bool has_odd_side = false;
  for (int axis = 0; axis < kCoreAxis; ++axis) {
    if (box[axis] == 1) continue;
    long_axes.push_back(axis);
    has_odd_side |= box[axis] % 2 == 1;
  }
  std::vector<CoreCoords> ring = {{}};
  if (long_axes.size() < 2 || has_odd_side) {
    for (int i = 1; i < box[0] * box[1] * box[2]; ++i) {
      ring.push_back({i % box[0], i / box[0] % box[1], i / box[0] / box[1], 0});
    }
    return ring;
  }
  // Up through the planes, touring them in turn forwards and backwards, and down by their origins.
  const int planes = long_axes.size() == 3 ? box[2] : 1;
  for (int z = 0; z < planes; ++z) {
    std::vector<CoreCoords> plane = TourPlane(box, long_axes[0], long_axes[1], z);
    if (z % 2 == 1) std::reverse(plane.begin(), plane.end());
    ring.insert(ring.end(), plane.begin(), plane.end());
  }
  for (int z = planes - 1; z > 0; --z) ring.push_back({0, 0, z, 0});
  return ring;
}

class Planner {
 public:
  Planner(const CheckedMesh& mesh, const PlanCoresOptions& options)
      : mesh_(mesh),
        options_(options),
        shape_(CoordsAt(options.computation_shape, 0)),
        stride_(CoordsAt(options.computation_stride, 0)) {}

  absl::StatusOr<CorePlan> Plan() {
    for (int axis = 0; axis < kMeshAxes; ++axis) {
      const int64_t footprint = int64_t{shape_[axis]} * stride_[axis];
      room_[axis] = static_cast<int>(mesh_.shape()[axis] / footprint) * stride_[axis];
    }
    if (options_.replicas > Product(room_) || Product(room_) == 0) {
      return InvalidPlan("the mesh ", Bracketed(mesh_.shape()), " has room for ",
                         Counted(Product(room_), "replica"), " of shape ", Bracketed(shape_),
                         " and stride ", Bracketed(stride_), ", not ", options_.replicas);
    }
    const bool has_missing_tpus = std::ssize(mesh_.cores()) < Product(mesh_.shape());
    if (has_missing_tpus) return DealInTaskOrder();
    const bool can_ring = shape_[kCoreAxis] == mesh_.shape()[kCoreAxis] && Product(stride_) == 1 &&
                          options_.replicas == Product(room_);
    if (options_.order == CoreOrder::kRing && !can_ring) {
      return InvalidPlan(
          "a ring needs replicas that take whole chips, have no stride and fill the "
          "mesh\n  Use the order \"auto\" or \"mesh\".");
    }
    return can_ring && options_.order != CoreOrder::kMesh ? InRingOrder() : InMeshOrder();
  }

 private:
  absl::StatusOr<CorePlan> DealInTaskOrder() const {
    const int64_t each = Product(shape_);
    if (Product(stride_) != 1) return InvalidPlan("a mesh with missing TPUs allows no stride");
    if (options_.replicas * each > std::ssize(mesh_.cores())) {
      return InvalidPlan("the replicas need ", options_.replicas * each,
                         " cores, but the mesh has only ", mesh_.cores().size());
    }
    CorePlan plan;
    for (auto next = mesh_.cores().begin(); std::ssize(plan) < options_.replicas; next += each) {
      plan.emplace_back(next, next + each);
    }
    return plan;
  }

  // As near a cube of replicas as the room allows.
  absl::StatusOr<CoreCoords> ReplicaGrid() const {
    std::array<int, kMeshAxes> axes = kFastestFirst;
    std::stable_sort(axes.begin(), axes.end(), [&](int a, int b) { return room_[a] < room_[b]; });
    CoreCoords grid{};
    int64_t left = options_.replicas;
    for (int i = 0; i < kMeshAxes; ++i) {
      // In floating point, with its rounding, because TensorFlow's is.
      const double side = std::ceil(std::pow(static_cast<double>(left), 1.0 / (kMeshAxes - i)));
      grid[axes[i]] = std::min(room_[axes[i]], static_cast<int>(side));
      left = CeilDivide(left, grid[axes[i]]);
    }
    if (left == 1) return grid;
    return InvalidPlan("TensorFlow finds no grid for ", options_.replicas,
                       " replicas in a room of ", Bracketed(room_));
  }

  absl::StatusOr<CorePlan> InRingOrder() const {
    PODSIM_ASSIGN_OR_RETURN(const CoreCoords grid, ReplicaGrid());
    const std::vector<CoreCoords> chips = RingThrough(shape_);
    CorePlan plan;
    for (const CoreCoords& block : RingThrough(grid)) {
      std::vector<CoreCoords>& cores = plan.emplace_back();
      for (CoreCoords at : chips) {
        for (int axis = 0; axis < kCoreAxis; ++axis) at[axis] += block[axis] * shape_[axis];
        for (int core = 0; core < shape_[kCoreAxis]; ++core) {
          at[kCoreAxis] = core;
          cores.push_back(at);
        }
      }
    }
    return plan;
  }

  absl::StatusOr<CorePlan> InMeshOrder() const {
    PODSIM_ASSIGN_OR_RETURN(const CoreCoords grid, ReplicaGrid());
    const Shape box(shape_.begin(), shape_.end());
    CorePlan plan(options_.replicas);
    for (int replica = 0; replica < options_.replicas; ++replica) {
      CoreCoords start{};
      int rest = replica;
      for (const int axis : kFastestFirst) {
        const int position = rest % grid[axis];
        const int within = position % stride_[axis];
        start[axis] = ((position - within) * shape_[axis]) + within;
        rest /= grid[axis];
      }
      Shape index(kMeshAxes);
      do {
        CoreCoords& at = plan[replica].emplace_back(start);
        for (int axis = 0; axis < kMeshAxes; ++axis)
          at[axis] += static_cast<int>(index[axis]) * stride_[axis];
      } while (NextIndex(box, index));
    }
    return plan;
  }

  const CheckedMesh& mesh_;
  const PlanCoresOptions& options_;
  CoreCoords shape_;
  CoreCoords stride_;
  // How many replicas fit along each axis.
  CoreCoords room_{};
};

absl::StatusOr<TpuMesh> MeshOf(const Topology& topology, const PlanCoresOptions& options) {
  if (options.tpu_topology) return *options.tpu_topology;
  PODSIM_ASSIGN_OR_RETURN(const TpuSystem system, TpuSystem::Find(topology, options.slice, "TPU"));
  return system.DefaultMesh(topology);
}

}  // namespace

absl::StatusOr<CorePlan> PlanCores(const Topology& topology, const PlanCoresOptions& options) {
  PODSIM_ASSIGN_OR_RETURN(const TpuMesh given, MeshOf(topology, options));
  PODSIM_ASSIGN_OR_RETURN(const CheckedMesh mesh, CheckedMesh::Check(given));
  for (const auto* box : {&options.computation_shape, &options.computation_stride}) {
    if (box->size() == kMeshAxes && *std::min_element(box->begin(), box->end()) > 0) continue;
    return InvalidPlan(
        box == &options.computation_shape ? "computation_shape" : "computation_stride",
        " needs four positive numbers (x, y, z, core), but is ", Bracketed(*box));
  }
  if (options.replicas < 1) return InvalidPlan("there must be a replica, not ", options.replicas);
  return Planner(mesh, options).Plan();
}

std::vector<int> FlattenPlan(const CorePlan& plan) {
  std::vector<int> flat;
  for (const std::vector<CoreCoords>& replica : plan) {
    for (const CoreCoords& at : replica) flat.insert(flat.end(), at.begin(), at.end());
  }
  return flat;
}

}  // namespace podsim
