#include "podsim/sim/lowering/global_arrays.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/hlo/syntax/participants.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/kernels/primitives/difference.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/kernel_call.h"
#include "podsim/sim/kernels/primitives/movement.h"

namespace podsim {
namespace {

struct EntryArray {
  const HloInstruction* parameter = nullptr;
  const HloArray* type = nullptr;
};

std::vector<EntryArray> EntryArraysOf(const HloModule& module) {
  std::map<int64_t, const HloInstruction*> parameters;
  for (const HloInstruction& op : module.syntax().entry().instructions) {
    if (op.opcode == "parameter") parameters[ParseInt(Trim(op.literal)).value_or(0)] = &op;
  }
  std::vector<EntryArray> arrays;
  for (const auto& [number, parameter] : parameters) {
    std::vector<const HloArray*> leaves;
    parameter->type.AppendLeaves(leaves);
    for (const HloArray* leaf : leaves) arrays.push_back({parameter, leaf});
  }
  return arrays;
}

absl::StatusOr<Sharding> ShardingOfInput(const EntryArray& array, const Tensor& whole) {
  if (whole.shape() == array.type->dimensions) return Sharding();
  const absl::StatusOr<Sharding> stated =
      Sharding::Parse(array.parameter->Find("sharding").value_or("none"));
  if (stated.ok()) return *stated;
  return Refuse(Reason::kInvalidSharding, "it is ", whole.TypeString(), ", the parameter is ",
                array.type->ToString(),
                ", and the module does not say which tile that is\n  Give the inputs' shardings.");
}

Tensor TileOf(const Tensor& whole, const Tile& tile) {
  std::vector<SliceRange> ranges;
  for (size_t i = 0; i < tile.shape.size(); ++i)
    ranges.push_back({tile.offset[i], tile.offset[i] + tile.shape[i]});
  return Slice(whole, ranges);
}

// XLA pads an uneven tile at its far edges.
Tensor PaddedTile(const Tensor& whole, const std::optional<Tile>& tile, const Shape& padded) {
  const Tensor zero = Blank(whole.dtype(), {});
  const Tensor filler = whole.has_values() ? WithBytes(zero, RoomFor(zero)) : zero;
  if (!tile) return Broadcast(filler, padded, {});
  Need(tile->shape.size() == padded.size(), "its rank is not that of the parameter");
  std::vector<Padding> paddings;
  for (size_t i = 0; i < padded.size(); ++i) {
    const bool is_last = tile->offset[i] + tile->shape[i] >= whole.shape()[i];
    const bool was_split = tile->shape[i] < whole.shape()[i];
    Need(tile->shape[i] == padded[i] || (is_last && was_split && tile->shape[i] < padded[i]),
         "a tile of ", whole.TypeString(), " is ", Bracketed(tile->shape),
         ", and the parameter is ", Bracketed(padded));
    paddings.push_back({.high = padded[i] - tile->shape[i]});
  }
  return Pad(TileOf(whole, *tile), filler, paddings);
}

Tensor WithoutPadding(const Tensor& piece, const Tile& tile) {
  return TileOf(piece, {Shape(tile.shape.size()), tile.shape});
}

// Those that pieces of this shape cut the whole into.
std::vector<Tile> TilesOfShape(const Shape& whole, const Shape& piece) {
  Shape grid;
  for (size_t i = 0; i < whole.size(); ++i)
    grid.push_back(std::max<int64_t>(1, CeilDivide(whole[i], std::max<int64_t>(piece[i], 1))));
  std::vector<Tile> tiles;
  Shape index(grid.size());
  do {
    Tile& tile = tiles.emplace_back();
    for (size_t i = 0; i < grid.size(); ++i) {
      tile.offset.push_back(index[i] * piece[i]);
      tile.shape.push_back(std::min(piece[i], whole[i] - tile.offset[i]));
    }
  } while (NextIndex(grid, index));
  return tiles;
}

double DistanceBetween(const Tensor& a, const Tensor& b) {
  const std::vector<double> x = a.ToDoubles();
  const std::vector<double> y = b.ToDoubles();
  double distance = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double gap = std::fabs(x[i] - y[i]);
    if (std::isfinite(gap)) distance += gap;
  }
  return distance / static_cast<double>(std::max<size_t>(x.size(), 1));
}

// Each device takes the nearest tile that still lacks a copy, so that every tile is checked. The
// closest pairs go first, and a device with wrong values gets what is left.
Tiles NearestTiles(const Tensors& pieces, const Tensor& whole, const std::vector<Tile>& tiles) {
  Tensors truths;
  for (const Tile& tile : tiles) truths.push_back(TileOf(whole, tile));
  std::vector<std::tuple<double, size_t, size_t>> pairs;
  for (size_t device = 0; device < pieces.size(); ++device) {
    for (size_t tile = 0; tile < tiles.size(); ++tile)
      pairs.emplace_back(DistanceBetween(WithoutPadding(pieces[device], tiles[tile]), truths[tile]),
                         device, tile);
  }
  std::ranges::sort(pairs);
  std::vector<int64_t> lacking(tiles.size(), CeilDivide(std::ssize(pieces), std::ssize(tiles)));
  Tiles held(pieces.size());
  for (const auto& [distance, device, tile] : pairs) {
    if (held[device] || lacking[tile] == 0) continue;
    held[device] = tiles[tile];
    --lacking[tile];
  }
  return held;
}

// Returns whether the tiles had to be matched.
absl::StatusOr<bool> CompareOutput(const HloResult& sharded, size_t output, const Tensor& whole,
                                   const Sharding* sharding) {
  Tensors pieces;
  for (const Tensors& outputs : sharded.outputs) pieces.push_back(outputs[output]);
  if (!AllHaveValues(pieces) || !whole.has_values()) {
    const std::string cause = sharded.shape_only_ops.empty()
                                  ? ""
                                  : Cat(", such as that of ", sharded.shape_only_ops[0].op,
                                        " at line ", sharded.shape_only_ops[0].line);
    return Refuse(Reason::kUnsupported, "it needs values that podsim does not have", cause);
  }
  const std::vector<Tile> tiles = pieces[0].shape().size() == whole.shape().size()
                                      ? TilesOfShape(whole.shape(), pieces[0].shape())
                                      : std::vector<Tile>();
  if (tiles.empty() || tiles.size() > pieces.size() || pieces[0].dtype() != whole.dtype()) {
    return Refuse(Reason::kResultsDiffer, "it is ", pieces[0].TypeString(),
                  " on each device, which is no tile of the ", whole.TypeString(),
                  " on one device");
  }
  Tiles held;
  if (sharding != nullptr) {
    PODSIM_ASSIGN_OR_RETURN(held,
                            sharding->TilesOf(whole.shape(), static_cast<int>(pieces.size())));
  } else {
    held = NearestTiles(pieces, whole, tiles);
  }
  for (size_t position = 0; position < pieces.size(); ++position) {
    const std::optional<Tile>& tile = held[position];
    if (!tile) continue;
    PODSIM_ASSIGN_OR_RETURN(const Tensor piece,
                            CallKernel([&] { return WithoutPadding(pieces[position], *tile); }));
    const std::optional<std::string> difference = DescribeDifference(piece, TileOf(whole, *tile));
    if (!difference) continue;
    const int id = sharded.device_order[position];
    return Refusal(Reason::kResultsDiffer,
                   Cat("the first tile that differs is ", Bracketed(tile->shape), " at ",
                       Bracketed(tile->offset), ", on device ", id, ": ", *difference),
                   {id});
  }
  return sharding == nullptr && tiles.size() > 1;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> RandomInputs(const HloModule& module, uint64_t seed) {
  Tensors inputs;
  for (const auto& [parameter, type] : EntryArraysOf(module)) {
    const DType drawn =
        IsFloat(RealTypeOf(type->dtype)) || !HasValues(type->dtype) ? type->dtype : DType::kPred;
    PODSIM_ASSIGN_OR_RETURN(const Tensor values,
                            Tensor::Random(drawn, type->dimensions, Mix(seed, inputs.size())));
    PODSIM_ASSIGN_OR_RETURN(Tensor input, CallKernel([&] { return Convert(values, type->dtype); }));
    inputs.push_back(std::move(input));
  }
  return inputs;
}

absl::StatusOr<std::vector<std::vector<Tensor>>> SplitInputs(
    const HloModule& module, const std::vector<Tensor>& inputs,
    const std::vector<Sharding>& shardings) {
  const std::vector<EntryArray> arrays = EntryArraysOf(module);
  const HloDevices devices = HloDevices::Of(module.syntax(), /*offered=*/1);
  if (devices.replicas > 1)
    return Refuse(Reason::kUnsupported, "a module with replicas has no global inputs");
  if (inputs.size() != arrays.size() || (!shardings.empty() && shardings.size() != arrays.size())) {
    return Refuse(
        Reason::kInvalidProgram, "the module takes ", Counted(std::ssize(arrays), "array"),
        ", and there are ", Counted(std::ssize(inputs), "global input"),
        shardings.empty() ? "" : Cat(" and ", Counted(std::ssize(shardings), "sharding")));
  }
  std::vector<Tensors> split(devices.partitions);
  const auto add = [&](size_t i) -> absl::Status {
    PODSIM_ASSIGN_OR_RETURN(const Sharding sharding, shardings.empty()
                                                         ? ShardingOfInput(arrays[i], inputs[i])
                                                         : shardings[i]);
    PODSIM_ASSIGN_OR_RETURN(const Tiles tiles,
                            sharding.TilesOf(inputs[i].shape(), devices.partitions));
    const bool is_whole = inputs[i].shape() == arrays[i].type->dimensions;
    return CheckWithKernel([&] {
      for (size_t position = 0; position < tiles.size(); ++position)
        split[position].push_back(
            is_whole ? inputs[i]
                     : PaddedTile(inputs[i], tiles[position], arrays[i].type->dimensions));
    });
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const absl::Status status = add(i); !status.ok())
      return WithContext(Cat("input ", i), status);
  }
  return split;
}

absl::StatusOr<std::vector<int>> CompareOutputs(const HloResult& sharded,
                                                const std::vector<Tensor>& wholes,
                                                const std::vector<Sharding>& shardings) {
  const size_t count = sharded.outputs.empty() ? 0 : sharded.outputs[0].size();
  if (wholes.size() != count || (!shardings.empty() && shardings.size() != count)) {
    return Refuse(
        Reason::kInvalidProgram, "the module has ", Counted(static_cast<int64_t>(count), "output"),
        ", and its form for one device has ", wholes.size(),
        shardings.empty() ? "" : Cat(", with ", Counted(std::ssize(shardings), "sharding")));
  }
  std::vector<int> matched;
  for (size_t output = 0; output < count; ++output) {
    const absl::StatusOr<bool> was_matched = CompareOutput(
        sharded, output, wholes[output], shardings.empty() ? nullptr : &shardings[output]);
    if (!was_matched.ok()) return WithContext(Cat("output ", output), was_matched.status());
    if (*was_matched) matched.push_back(static_cast<int>(output));
  }
  return matched;
}

}  // namespace podsim
