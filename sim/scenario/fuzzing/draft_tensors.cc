// Data over devices: shard, reshard, collective and programs.
#include <algorithm>
#include <numeric>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {
namespace {

struct DrawnSharding {
  std::string json;
  // How many tiles each dimension has.
  Shape grid;
};

void UseCpus(Draft& draft) {
  draft.Use(JsonOf(Cat("cpu-", draft.Sized(1, draft.MostDevices(16)))));
}

std::vector<std::string> AxisNames(size_t count) {
  std::vector<std::string> names = {"x", "y", "z"};
  names.resize(count);
  return names;
}

DrawnSharding DrawNamedSharding(Draft& draft, int rank) {
  std::vector<int> ids = draft.topology().ids();
  const bool lists_ids = draft.Sometimes("any order", 50) || ids != CountUp(draft.count());
  if (lists_ids) ids = draft.Shuffled(ids);
  if (draft.Sometimes("fewer devices", 30)) ids.resize(draft.Between(1, draft.count()));
  const int axes = draft.Between(1, 3);
  const Shape mesh = draft.Factors(std::ssize(ids), axes);
  const std::vector<std::string> names = AxisNames(axes);
  Shape grid(rank, 1);
  std::vector<std::vector<std::string>> splits(rank);
  for (const int axis : draft.Shuffled(CountUp(axes))) {
    const int dimension = draft.Below(rank + 1);
    if (dimension == rank) continue;
    splits[dimension].push_back(draft.MakesMistake(8) ? draft.Pick<std::string>({"x", "w"})
                                                      : names[axis]);
    grid[dimension] *= mesh[axis];
  }
  std::vector<std::string> spec;
  for (const std::vector<std::string>& split : splits)
    spec.push_back(split.size() > 1 ? JsonOf(split) : (split.empty() ? "null" : JsonOf(split[0])));
  while (!spec.empty() && spec.back() == "null" && !draft.Chance(50)) spec.pop_back();
  if (draft.MakesMistake(5)) spec.resize(rank + 1, JsonOf("x"));
  return {ObjectOf({{"mesh", ObjectOf({{"axes", JsonOf(names)},
                                       {"shape", JsonOf(mesh)},
                                       {"device_ids", lists_ids ? JsonOf(ids) : ""}})},
                    {"spec", Bracketed(spec)}}),
          grid};
}

DrawnSharding DrawXlaSharding(Draft& draft, int rank) {
  const int count = draft.count();
  if (rank == 0 || draft.Chance(10))
    return {JsonOf(draft.Chance(50) ? Cat("{maximal device=", draft.Below(count), "}")
                                    : "{replicated}"),
            Shape(rank, 1)};
  const bool has_copies = draft.Chance(35);
  Shape grid = draft.Factors(count, rank + (has_copies ? 1 : 0) + (draft.MakesMistake(8) ? 1 : 0));
  std::vector<int> order = draft.Shuffled(CountUp(count));
  if (draft.MakesMistake(8)) order.back() = draft.Pick({order.front(), count});
  std::string devices = Join(order, ",");
  if (!draft.Chance(50)) {
    const int axes = draft.Between(1, 3);
    devices = Cat("<=[", Join(draft.Factors(count, axes), ","), "]");
    if (axes > 1) Append(devices, "T(", Join(draft.Shuffled(CountUp(axes)), ","), ")");
  }
  std::string json = JsonOf(Cat("{devices=[", Join(grid, ","), "]", devices,
                                has_copies ? " last_tile_dim_replicate}" : "}"));
  if (draft.Sometimes("protos", 30)) {
    json = ObjectOf({{"type", JsonOf("OTHER")},
                     {"tile_assignment_dimensions", JsonOf(grid)},
                     {"tile_assignment_devices", JsonOf(order)},
                     {"replicate_on_last_tile_dim", has_copies ? "true" : ""}});
  }
  grid.resize(rank);
  return {json, grid};
}

DrawnSharding DrawSharding(Draft& draft, int rank) {
  return draft.Chance(45) ? DrawXlaSharding(draft, rank) : DrawNamedSharding(draft, rank);
}

// A multiple of the grid, as far as there is room.
Shape DrawMultiple(Draft& draft, Shape grid, int64_t most) {
  for (int64_t& size : grid) {
    const int times = draft.Sized(1, 4);
    if (Product(grid) * times <= most) size *= times;
    if (size > 1 && draft.Has("uneven") && draft.Sometimes("more uneven", 30))
      size -= draft.Between(1, static_cast<int>(size) - 1);
  }
  return grid;
}

// Now and then makes a dimension long, or empty.
void DrawUnusualSize(Draft& draft, Shape& shape, int percent_long, int64_t copies) {
  if (shape.empty()) return;
  if (draft.Chance(percent_long)) {
    draft.Lengthen(shape, draft.Below(std::ssize(shape)), copies);
  } else if (draft.Sometimes("empty tensors", 8)) {
    shape[draft.Below(std::ssize(shape))] = 0;
  }
}

// A tensor, or else only its shape.
Members DrawWhole(Draft& draft, const Shape& grid, bool needs_dtype) {
  Shape shape = DrawMultiple(draft, grid, draft.max_elements());
  const bool has_values = Product(shape) <= draft.max_elements() && !draft.Chance(25);
  DrawUnusualSize(draft, shape, /*percent_long=*/15, draft.count());
  const DType dtype = draft.AnyDType();
  const Values values = draft.Has("corner values") ? Values::kCorners : Values::kRough;
  if (has_values) return {{"tensor", draft.TensorOf(dtype, shape, values)}};
  return {{"shape", JsonOf(shape)}, {"dtype", needs_dtype ? JsonOf(NameOf(dtype)) : ""}};
}

// Adds a step that has DTensor's placements, on one mesh, under each of the keys.
void AddStepByPlacements(Draft& draft, const char* kind, const std::vector<std::string>& keys) {
  std::vector<int> ids = draft.Shuffled(draft.topology().ids());
  if (draft.Sometimes("fewer devices", 30)) ids.resize(draft.Between(1, draft.count()));
  const Shape mesh = draft.Factors(std::ssize(ids), draft.Between(1, 3));
  Shape extents(draft.Between(1, 3));
  for (int64_t& extent : extents) extent = draft.Between(1, 7);
  const int rank = static_cast<int>(extents.size());
  Members step = DrawWhole(draft, extents, /*needs_dtype=*/keys.size() > 1);
  for (const std::string& key : keys) {
    std::vector<std::string> placements(mesh.size(), "Replicate()");
    for (std::string& placement : placements) {
      if (draft.Chance(70)) placement = Cat("Shard(", draft.Below(2 * rank) - rank, ")");
    }
    step.emplace_back(
        key, ObjectOf({{"mesh", ObjectOf({{"shape", JsonOf(mesh)}, {"device_ids", JsonOf(ids)}})},
                       {"placements", JsonOf(placements)}}));
  }
  draft.AddStep(kind, step);
}

// Returns the text of "groups", and sets the size of each.
std::string DrawGroups(Draft& draft, bool may_be_unequal, int64_t& size) {
  const int count = draft.count();
  size = count;
  if (!draft.Chance(60)) return "";
  const Shape split = draft.Factors(count, 2);
  size = split[0];
  const bool is_dense = draft.topology().ids() == CountUp(count);
  if (is_dense && draft.Chance(20))
    return JsonOf(draft.Chance(50)
                      ? Cat("[", split[1], ",", size, "]<=[", size, ",", split[1], "]T(1,0)")
                      : Cat("[", split[1], ",", size, "]<=[", count, "]"));
  if (is_dense && draft.Chance(20))
    return ObjectOf({{"mesh", ObjectOf({{"axes", JsonOf(AxisNames(2))}, {"shape", JsonOf(split)}})},
                     {"axes", JsonOf(AxisNames(1))}});
  std::vector<std::vector<int>> groups;
  for (const int id : draft.Shuffled(draft.topology().ids())) {
    if (groups.empty() || std::ssize(groups.back()) == size) groups.emplace_back();
    groups.back().push_back(id);
  }
  if (groups.size() > 1 && size > 1 && (may_be_unequal ? draft.Chance(30) : draft.MakesMistake())) {
    groups[0].push_back(groups[1].back());
    groups[1].pop_back();
  }
  if (draft.MakesMistake(10)) groups.back().back() = groups[0][0];
  return JsonOf(groups);
}

std::string DrawPairs(Draft& draft) {
  const std::vector<int> sources = draft.topology().ids();
  const std::vector<int> targets = draft.Shuffled(sources);
  std::vector<std::array<int, 2>> pairs(draft.count() - draft.Below(draft.count()));
  for (size_t i = 0; i < pairs.size(); ++i)
    pairs[i] = {sources[i], targets[(i + 1) % targets.size()]};
  if (draft.MakesMistake()) pairs.push_back({sources.back(), pairs[0][1]});
  return JsonOf(pairs);
}

// A float that overflows would make a sum or a product depend on its order.
Values DrawCollectiveValues(Draft& draft, std::string_view reduction) {
  const bool is_arithmetic = reduction == "sum" || reduction == "prod";
  const Values corners = is_arithmetic ? Values::kSpecial : Values::kCorners;
  return draft.Pick({Values::kExact, Values::kRough, corners, corners});
}

void AddCollectiveStep(Draft& draft) {
  std::vector<std::string> ops = {"all_reduce",     "all_reduce", "all_gather",
                                  "reduce_scatter", "all_to_all", "collective_permute",
                                  "broadcast"};
  if (std::ranges::any_of(ops, [&](const std::string& op) { return draft.Allows(op); }))
    std::erase_if(ops, [&](const std::string& op) { return !draft.Allows(op); });
  const std::string op = draft.Pick(ops);
  const DType dtype = draft.AnyDType();
  const int rank = draft.Between(1, 3);
  Members step = {{"op", JsonOf(op)}};
  int64_t members = 1;
  if (op == "collective_permute") {
    step.emplace_back("pairs", DrawPairs(draft));
  } else {
    step.emplace_back("groups", DrawGroups(draft, op == "all_reduce", members));
  }
  const int dimension = draft.Below(rank);
  const std::string written = Cat(draft.MakesMistake(8) ? rank : dimension);
  Shape grid(rank, 1);
  if (op == "reduce_scatter" || op == "all_to_all") grid[dimension] = members;
  if (op == "all_gather" || op == "reduce_scatter") step.emplace_back("dimension", written);
  if (op == "all_to_all")
    step.insert(step.end(),
                {{"split_dimension", written}, {"concat_dimension", Cat(draft.Below(rank))}});
  const bool reduces = op == "all_reduce" || op == "reduce_scatter";
  const std::string reduction = reduces ? draft.Pick({"sum", "sum", "max", "min", "prod"}) : "";
  if (reduces && reduction != "sum") step.emplace_back("reduce", JsonOf(reduction));
  const Values values = DrawCollectiveValues(draft, reduction);
  Shape shape = DrawMultiple(draft, grid, std::min<int64_t>(64, draft.max_elements()));
  // What a gather gives each member is that much larger, and must be within the limit too.
  const int64_t gathered = op == "all_gather" ? members : 1;
  shape[dimension] *= gathered;
  DrawUnusualSize(draft, shape, /*percent_long=*/35, draft.count());
  shape[dimension] /= gathered;
  std::vector<std::string> inputs(draft.count());
  for (std::string& input : inputs) input = draft.TensorOf(dtype, shape, values);
  step.emplace_back("inputs", Bracketed(inputs));
  draft.AddStep("collective", step);
}

}  // namespace

void DraftShard(Draft& draft) {
  UseCpus(draft);
  const int rank = draft.Chance(3) ? 0 : draft.Between(1, 4);
  const DrawnSharding sharding = DrawSharding(draft, rank);
  Members step = DrawWhole(draft, sharding.grid, /*needs_dtype=*/false);
  step.emplace_back("sharding", sharding.json);
  draft.AddStep("shard", step);
}

void DraftReshard(Draft& draft) {
  UseCpus(draft);
  const int rank = draft.Between(1, 3);
  const DrawnSharding from = DrawSharding(draft, rank);
  const DrawnSharding to = DrawSharding(draft, rank);
  Shape grid(rank);
  for (int i = 0; i < rank; ++i) grid[i] = std::lcm(from.grid[i], to.grid[i]);
  Members step = DrawWhole(draft, grid, /*needs_dtype=*/true);
  step.insert(step.end(), {{"from", from.json}, {"to", to.json}});
  draft.AddStep("reshard", step);
}

void DraftShardByPlacements(Draft& draft) {
  UseCpus(draft);
  AddStepByPlacements(draft, "shard", {"sharding"});
}

void DraftReshardByPlacements(Draft& draft) {
  UseCpus(draft);
  AddStepByPlacements(draft, "reshard", {"from", "to"});
}

void DraftCollective(Draft& draft) {
  UseCpus(draft);
  for (int left = draft.Between(1, 3); left > 0; --left) AddCollectiveStep(draft);
}

void DraftPrograms(Draft& draft) {
  draft.Use(JsonOf(Cat("gpu-", draft.Sized(1, draft.MostDevices(8)))));
  std::vector<std::string> ops;
  for (int left = draft.Sized(1, 10); left > 0; --left) {
    const std::string op =
        draft.Pick({"barrier", "compute", "all_reduce", "all_gather", "alloc", "send_recv"});
    if (!draft.Allows(op)) continue;
    const bool is_sized = op != "barrier" && op != "compute";
    ops.push_back(ObjectOf({{"op", JsonOf(op)},
                            {"time", op == "compute" ? Cat(1000 * draft.Between(1, 100)) : ""},
                            {"to", op == "send_recv" ? JsonOf("+1") : ""},
                            {"from", op == "send_recv" ? JsonOf("-1") : ""},
                            {"bytes", is_sized ? Cat(1024 << draft.Below(12)) : ""}}));
  }
  Members programs = {{"*", Bracketed(ops)}};
  if (!ops.empty() && draft.MakesMistake(60)) {
    ops.erase(ops.begin() + draft.Below(std::ssize(ops)));
    programs.emplace_back(Cat(draft.Pick(draft.topology().ids())), Bracketed(ops));
  }
  draft.AddStep("run", {{"programs", ObjectOf(programs)}});
}

}  // namespace podsim
