// Recipes for the ops that make, reshape, cut and join arrays.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/kernel_case.h"

namespace podsim {
namespace {
namespace array_recipes {

// Adds the tensor that the op moves, and returns its shape.
Shape Moved(KernelCase& c, Shape shape) {
  c.Data(shape, c.draft().Perhaps(Values::kCorners));
  return shape;
}

void Measure(KernelCase& c) {
  const int count = c.Is("ShapeN") ? c.draft().Between(1, 3) : 1;
  c.Repeat(count);
  for (int i = 0; i < count; ++i) c.Data(c.AnyShape());
  c.FetchFirst(count);
}

void Reshape(KernelCase& c) {
  const int64_t elements = Product(Moved(c, c.AnyShape()));
  const int rank = c.draft().Between(1, 3);
  Shape shape = elements == 0 ? Shape{2, 0} : c.draft().Factors(elements, rank);
  if (c.draft().Chance(30)) shape.back() = -1;
  c.Integers(shape);
}

void Squeeze(KernelCase& c) {
  const Shape shape = Moved(c, c.Narrowed(c.AnyShape(1, 4)));
  Shape axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1 && c.draft().Chance(50)) axes.push_back(c.Written(axis, shape.size()));
  }
  if (!axes.empty()) c.Attr("squeeze_dims", axes);
}

void ExpandDims(KernelCase& c) {
  const size_t rank = Moved(c, c.AnyShape()).size() + 1;
  c.Integer(c.Written(c.draft().Below(static_cast<int64_t>(rank)), rank));
}

void TwoShapes(KernelCase& c) {
  const Shape shape = c.Sizes(c.draft().Below(4));
  c.Integers(c.Narrowed(shape));
  c.Integers(c.Narrowed(shape));
}

void Bitcast(KernelCase& c) {
  const int from =
      SizeOf(c.NextDType({DType::kS32, DType::kF32, DType::kU8, DType::kS64, DType::kU16}));
  const int to = SizeOf(c.DTypeOf("type", {DType::kS32, DType::kU8, DType::kU64, DType::kS16}));
  const Shape shape = c.AnyShape(0, 2);
  c.Data(from < to ? shape + Shape{to / from} : shape, Values::kRough);
}

void Permutation(KernelCase& c) {
  const int64_t rank =
      c.Is("Transpose") ? std::ssize(Moved(c, c.AnyShape(0, 4))) : c.draft().Below(7);
  const std::vector<int> order = c.draft().Shuffled(CountUp(rank));
  c.Integers({order.begin(), order.end()});
}

void Fill(KernelCase& c) {
  c.Integers(c.AnyShape());
  if (c.Is("Fill")) {
    Moved(c, {});
  } else {
    c.Attr("init", true);
  }
}

void BroadcastTo(KernelCase& c) {
  const Shape shape = c.AnyShape();
  Moved(c, c.Narrowed(shape));
  c.Integers(shape);
}

void Concat(KernelCase& c) {
  Shape shape = c.AnyShape(1);
  const int axis = c.draft().Below(std::ssize(shape));
  const int count = c.draft().Between(2, 3);
  if (!c.Is("ConcatV2")) c.Integer(c.Is("Concat") ? axis : c.Written(axis, shape.size()));
  c.Repeat(count);
  for (int i = 0; i < count; ++i) {
    if (c.Is("ConcatOffset")) {
      c.Integers(shape);
    } else {
      Moved(c, shape);
    }
    shape[axis] = c.draft().Below(4);
  }
  if (c.Is("ConcatV2")) c.Integer(c.Written(axis, shape.size()));
  if (c.Is("ConcatOffset")) c.FetchFirst(count);
}

void Split(KernelCase& c) {
  Shape shape = c.AnyShape(1);
  const int axis = c.draft().Below(std::ssize(shape));
  const int count = c.draft().Between(1, 3);
  Shape sizes(count, shape[axis]);
  if (c.Is("SplitV")) sizes.back() = c.draft().Below(4);
  shape[axis] = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  if (c.Is("Split")) c.Integer(c.Written(axis, shape.size()));
  Moved(c, shape);
  if (c.Is("SplitV")) {
    if (c.draft().Chance(40)) sizes[0] = -1;
    if (sizes == Shape{-1}) c.KeepAlone();
    c.Integers(sizes);
    c.Integer(c.Written(axis, shape.size()));
  }
  c.Attr("num_split", count);
  c.FetchFirst(count);
}

void Pack(KernelCase& c) {
  const Shape shape = c.AnyShape();
  const int count = c.draft().Between(1, 3);
  c.Repeat(count);
  for (int i = 0; i < count; ++i) Moved(c, shape);
  c.Attr("axis", c.Written(c.draft().Below(std::ssize(shape) + 1), shape.size() + 1));
}

void Unpack(KernelCase& c) {
  const Shape shape = Moved(c, c.Sizes(c.draft().Between(1, 3)));
  const int axis = c.draft().Below(std::ssize(shape));
  c.Attr("axis", c.Written(axis, shape.size()));
  c.Attr("num", shape[axis]);
  c.FetchFirst(static_cast<int>(shape[axis]));
}

void Slice(KernelCase& c) {
  Shape begin;
  Shape sizes;
  for (const int64_t size : Moved(c, c.AnyShape(1))) {
    begin.push_back(c.draft().Below(size + 1));
    sizes.push_back(
        c.draft().Chance(25) ? -1 : size - begin.back() - c.draft().Below(size - begin.back() + 1));
  }
  c.Integers(begin);
  c.Integers(sizes);
}

// The slope of a gradient is the slice itself, which has just the right shape.
void StridedSlice(KernelCase& c) {
  const Shape shape = c.AnyShape(1);
  const int items = c.draft().Between(1, static_cast<int>(shape.size()));
  std::array<Shape, 3> subscript;
  for (int i = 0; i < items; ++i) {
    const int reach = static_cast<int>(shape[i]) + 1;
    subscript[0].push_back(c.draft().Between(-reach, reach));
    subscript[1].push_back(c.draft().Between(-reach, reach));
    subscript[2].push_back(c.draft().Pick({1, 1, 2, -1, -2, 3}));
  }
  Members masks;
  for (const char* mask :
       {"begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask", "ellipsis_mask"}) {
    const bool is_open_end = masks.size() < 2;
    const int bits = is_open_end ? c.draft().Below(1 << items) : 1 << c.draft().Below(items);
    const int value = is_open_end || c.draft().Chance(20) ? bits : 0;
    masks.emplace_back(mask, Cat(value));
    c.Attr(mask, value);
    // Only some of these subscripts can drop an axis.
    const bool drops_axis = std::string_view(mask) == "shrink_axis_mask" && value != 0;
    if (!drops_axis || c.draft().Has("mistakes")) continue;
    const int item = std::countr_zero(static_cast<unsigned>(value));
    subscript[0][item] = c.draft().Pick({0, -1});
    subscript[2][item] = 1;
  }
  if (c.Is("StridedSlice")) {
    Moved(c, shape);
    for (const Shape& part : subscript) c.Integers(part);
    return;
  }
  c.Integers(shape);
  std::vector<std::string> inputs = {c.Constant(c.draft().TensorOf(c.DTypeOf("T"), shape))};
  for (const Shape& part : subscript) {
    inputs.push_back(c.Constant(TensorJson(c.NextDType(), {items}, {part.begin(), part.end()})));
    c.Input(inputs.back());
  }
  c.Input(c.Node("StridedSlice", inputs, masks));
}

void Pad(KernelCase& c) {
  const bool mirrors = c.Has("Mirror");
  const bool reflects = mirrors && c.draft().Chance(50);
  if (mirrors) c.Attr("mode", reflects ? "REFLECT" : "SYMMETRIC");
  Shape shape = mirrors ? c.Sizes(c.draft().Between(1, 3)) : c.AnyShape();
  Shape edges;
  for (int64_t& size : shape) {
    const int64_t bound = mirrors ? size + (reflects ? 0 : 1) : 3;
    edges.insert(edges.end(), {c.draft().Below(bound), c.draft().Below(bound)});
    if (c.Is("MirrorPadGrad")) size += edges[edges.size() - 2] + edges.back();
  }
  c.Data(shape, c.Is("MirrorPadGrad") ? Values::kExact : c.draft().Perhaps(Values::kCorners));
  c.Integers(edges, {std::ssize(shape), 2});
  if (c.Is("PadV2")) Moved(c, {});
}

void Tile(KernelCase& c) {
  Shape copies = Moved(c, c.Sizes(c.draft().Below(4)));
  for (int64_t& count : copies) count = c.draft().Pick({1, 2, 3, 0});
  c.Integers(copies);
}

void Range(KernelCase& c) {
  const DType dtype = c.NextDType({DType::kS32, DType::kF32, DType::kS64, DType::kF64});
  const double unit = HoldsFloats(dtype) ? 0.25 : 1;
  const double delta = unit * c.draft().Pick({1, 2, 3, -1, -3});
  const double start = unit * c.draft().Between(-8, 8);
  const double length = unit * c.draft().Below(20);
  const double span = c.draft().MakesMistake() ? -length : length;
  for (const double value : {start, delta > 0 ? start + span : start - span, delta})
    c.Scalar(value);
}

void Reorder(KernelCase& c) {
  const Shape shape = Moved(c, c.AnyShape(1));
  Shape axes;
  Shape shifts;
  for (const int axis : c.draft().Shuffled(CountUp(std::ssize(shape)))) {
    if (c.draft().Chance(40)) continue;
    axes.push_back(c.Written(axis, shape.size()));
    shifts.push_back(c.draft().Between(-9, 9));
  }
  if (c.Is("Roll")) c.Integers(shifts);
  c.Integers(axes);
}

void SpaceAndBatch(KernelCase& c) {
  const int rank = c.draft().Between(1, 2);
  Shape block;
  Shape edges;
  Shape shape = {c.draft().Between(1, 2)};
  for (int axis = 0; axis < rank; ++axis) {
    block.push_back(c.draft().Between(1, 3));
    const int64_t blocks = c.draft().Between(1, 3);
    const int64_t before = c.draft().Below(block.back() * blocks);
    edges.insert(edges.end(), {before, c.draft().Below((block.back() * blocks) - before)});
    shape.push_back(c.Is("BatchToSpaceND") ? blocks
                                           : (block.back() * blocks) - before - edges.back());
  }
  if (c.Is("BatchToSpaceND")) shape[0] *= Product(block);
  Moved(c, shape + c.Sizes(c.draft().Below(2)));
  c.Integers(block);
  c.Integers(edges, {rank, 2});
}

void SpaceAndDepth(KernelCase& c) {
  const int64_t block = c.draft().Between(2, 3);
  Shape shape = c.Sizes(4);
  if (c.Is("SpaceToDepth")) {
    shape[1] *= block;
    shape[2] *= block;
  } else {
    shape[3] *= block * block;
  }
  Moved(c, shape);
  c.Attr("block_size", block);
}

void Band(KernelCase& c) {
  const Shape shape = Moved(c, c.Sizes(c.draft().Between(2, 3)));
  c.Integer(c.draft().Below(shape[shape.size() - 2] + 2) - 1);
  c.Integer(c.draft().Below(shape.back() + 2) - 1);
}

void Diagonal(KernelCase& c) {
  const Shape batch = c.Sizes(c.draft().Below(2));
  const Shape matrix = c.Sizes(2);
  const int64_t k = c.draft().Below(matrix[0] + matrix[1] - 1) - matrix[0] + 1;
  const Shape diagonal = batch + Shape{std::min(matrix[0] + std::min<int64_t>(k, 0),
                                                matrix[1] - std::max<int64_t>(k, 0))};
  if (!c.Is("MatrixDiagV3")) Moved(c, batch + matrix);
  if (!c.Is("MatrixDiagPartV3")) Moved(c, diagonal);
  c.Integer(k);
  if (c.Is("MatrixDiagV3")) {
    for (const int64_t size : matrix) c.Integer(c.draft().Chance(40) ? -1 : size);
  }
  if (!c.Is("MatrixSetDiagV3")) Moved(c, {});
}

constexpr auto kRecipes = std::to_array<KernelRecipe>({
    {"Shape ShapeN Size Rank", Measure},
    {"Reshape", Reshape},
    {"Squeeze", Squeeze},
    {"ExpandDims", ExpandDims},
    {"BroadcastGradientArgs BroadcastArgs", TwoShapes},
    {"Bitcast", Bitcast},
    {"Transpose InvertPermutation", Permutation},
    {"Fill Empty", Fill},
    {"BroadcastTo", BroadcastTo},
    {"Concat ConcatV2 ConcatOffset", Concat},
    {"Split SplitV", Split},
    {"Pack", Pack},
    {"Unpack", Unpack},
    {"Slice", Slice},
    {"StridedSlice StridedSliceGrad", StridedSlice},
    {"Pad PadV2 MirrorPad MirrorPadGrad", Pad},
    {"Tile", Tile},
    {"Range", Range},
    {"ReverseV2 Roll", Reorder},
    {"SpaceToBatchND BatchToSpaceND", SpaceAndBatch},
    {"SpaceToDepth DepthToSpace", SpaceAndDepth},
    {"MatrixBandPart", Band},
    {"MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3", Diagonal},
});

}  // namespace array_recipes
}  // namespace

absl::Span<const KernelRecipe> ArrayRecipes() { return array_recipes::kRecipes; }

}  // namespace podsim
