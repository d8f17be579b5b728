// TPU slices: assign_cores, plan_cores and mesh.
#include <algorithm>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {
namespace {

// A core's place is its x, y and z, and then its number on the chip.
constexpr int kCoreAxis = 3;
constexpr int kPlaceAxes = 4;

// x, y, z and core, with at most `most` cores in all.
Shape DrawBox(Draft& draft, int most, bool is_flat, int cores) {
  Shape box = {1, 1, 1, std::min(cores, most)};
  for (int axis = 0; axis < (is_flat ? 2 : 3); ++axis) {
    const int size = draft.Has("odd sides") && draft.Has("odder sides") ? draft.Sized(1, 6)
                                                                        : 1 << draft.Sized(0, 3);
    if (Product(box) * size <= most) box[axis] = size;
  }
  return box;
}

// The core varies fastest, and then x.
std::vector<int> CoreAt(const Shape& box, int64_t position) {
  std::vector<int> core(kPlaceAxes);
  for (const int axis : {kCoreAxis, 0, 1, 2}) {
    core[axis] = static_cast<int>(position % box[axis]);
    position /= box[axis];
  }
  return core;
}

void UseSlices(Draft& draft, const Shape& box, const std::string& kind, int slices,
               bool may_have_holes) {
  const int64_t per_host = draft.Factors(Product(box), 2)[0];
  int64_t count = Product(box);
  if (may_have_holes && count > per_host && draft.Sometimes("holes", 25)) count -= per_host;
  const std::vector<int> order = draft.Sometimes("any order", 40)
                                     ? draft.Shuffled(CountUp(Product(box)))
                                     : CountUp(Product(box));
  const int first_task = draft.Sometimes("two digits", 30) ? 9 : 0;
  std::vector<std::string> devices;
  for (int64_t i = 0; i < count * slices; ++i) {
    const std::string host = Cat("/job:w/replica:0/task:", first_task + (i / per_host), "/device:");
    if (i % per_host == 0)
      devices.insert(devices.end(), {JsonOf(host + "CPU:0"), JsonOf(host + "TPU_SYSTEM:0")});
    const std::vector<int> core = CoreAt(box, order[i % count]);
    devices.push_back(ObjectOf({{"name", JsonOf(Cat(host, "TPU:", i % per_host))},
                                {"kind", kind.empty() ? "" : JsonOf(kind)},
                                {"coords", JsonOf(absl::MakeSpan(core).first(kCoreAxis))},
                                {"core_on_chip", core[kCoreAxis] == 0 ? "" : Cat(core[kCoreAxis])},
                                {"slice", i < count ? "" : Cat(i / count)}}));
  }
  draft.Use(ObjectOf({{"devices", Bracketed(devices)}}));
}

}  // namespace

std::vector<std::vector<int>> UseTpus(Draft& draft, int most) {
  const int cores = draft.Between(1, 2);
  const Shape box = DrawBox(draft, draft.MostDevices(most), draft.Has("flat"), cores);
  UseSlices(draft, box, "", 1, /*may_have_holes=*/true);
  std::vector<std::vector<int>> places;
  for (const int index : draft.topology().numbered()) {
    std::vector<int>& place = places.emplace_back(draft.topology().device(index).coords);
    place.resize(kCoreAxis);
    place.push_back(draft.topology().device(index).core_on_chip);
  }
  return places;
}

void DraftAssignCores(Draft& draft) {
  const std::vector<std::vector<int>> places = UseTpus(draft, 64);
  const int count = draft.count();
  if (count == 0 || draft.Chance(25)) {
    const int replicas =
        draft.MakesMistake(40) ? draft.Between(1, count + 1) : draft.Pick({1, std::max(1, count)});
    draft.AddStep("assign_cores", {{"replicas", Cat(replicas)},
                                   {"cores_per_replica", draft.MakesMistake() ? "2" : ""}});
    return;
  }
  const int cores = draft.Between(1, std::min(count, 4));
  const int replicas = draft.Between(1, count / cores);
  std::vector<int> order = draft.Shuffled(CountUp(count));
  order.resize(replicas * cores);
  if (draft.MakesMistake()) order.back() = order.front();
  std::vector<int> assignment;
  for (const int i : order) assignment.insert(assignment.end(), places[i].begin(), places[i].end());
  if (draft.MakesMistake()) {
    const int position = draft.Below(std::ssize(assignment));
    assignment[position] += draft.Pick({1, -1, 9});
  }
  if (draft.MakesMistake(8)) assignment.pop_back();
  draft.AddStep("assign_cores", {{"replicas", Cat(replicas)},
                                 {"cores_per_replica", Cat(cores)},
                                 {"device_assignment", JsonOf(assignment)}});
}

void DraftPlanCores(Draft& draft) {
  Shape box(kPlaceAxes, 1);
  for (const std::vector<int>& place : UseTpus(draft, 64)) {
    for (int axis = 0; axis < kPlaceAxes; ++axis)
      box[axis] = std::max<int64_t>(box[axis], place[axis] + 1);
  }
  Shape shape(kPlaceAxes, 1);
  Shape stride(kPlaceAxes, 1);
  int64_t room = 1;
  for (int axis = 0; axis < kPlaceAxes; ++axis) {
    shape[axis] = draft.Has("whole blocks") ? draft.Factors(box[axis], 2)[1]
                                            : draft.Between(1, static_cast<int>(box[axis] + 1) / 2);
    if (axis == kCoreAxis && draft.Has("whole chips")) shape[axis] = box[axis];
    if (shape[axis] * 2 <= box[axis] && draft.Sometimes("strides", 30)) stride[axis] = 2;
    room *= box[axis] / (shape[axis] * stride[axis]) * stride[axis];
    if (draft.MakesMistake(4)) shape[axis] = draft.Pick<int64_t>({0, box[axis] + 1});
  }
  if (draft.MakesMistake(4)) shape.pop_back();
  const int64_t replicas = draft.Chance(50) ? room : draft.Between(1, static_cast<int>(room));
  draft.AddStep("plan_cores",
                {{"replicas", Cat(replicas + (draft.MakesMistake() ? room : 0))},
                 {"computation_shape", JsonOf(shape)},
                 {"computation_stride", Product(stride) == 1 ? "" : JsonOf(stride)},
                 {"order", draft.Chance(40) ? JsonOf(draft.Pick({"mesh", "ring"})) : ""}});
}

void DraftMesh(Draft& draft) {
  const std::string kind =
      draft.Pick({"TPU v4", "TPU v5p", "TPU v5 lite", "TPU v6 lite", "TPU v3", "TPU v2", "GPU"});
  const bool is_old = kind == "TPU v2" || kind == "TPU v3";
  int slices =
      draft.Sometimes("slices", 30) ? draft.Between(1, std::min(4, draft.MostDevices(4))) : 1;
  if (kind == "GPU") {
    draft.Use(JsonOf(Cat("gpu-", draft.Sized(1, draft.MostDevices(16)))));
  } else {
    const int cores = is_old || (kind == "TPU v5p" && draft.Chance(10)) ? 2 : 1;
    const Shape box =
        DrawBox(draft, draft.MostDevices(256) / slices, is_old || kind.ends_with("lite"), cores);
    UseSlices(draft, box, kind, slices, /*may_have_holes=*/draft.MakesMistake(50));
  }
  slices = 1;
  for (const DeviceSpec& device : draft.topology().devices())
    slices = std::max(slices, device.slice + 1);
  const int axes = draft.Between(1, 4);
  Shape shape = draft.Factors(draft.count() / slices, axes);
  if (draft.MakesMistake(10)) ++shape[0];
  draft.AddStep("mesh", {{"shape", JsonOf(shape)},
                         {"dcn_shape", slices > 1 ? JsonOf(draft.Factors(slices, axes)) : ""},
                         {"contiguous_submeshes", slices > 1 ? "" : draft.Flag(10)},
                         {"allow_split_physical_axes", draft.Flag(40)}});
}

}  // namespace podsim
