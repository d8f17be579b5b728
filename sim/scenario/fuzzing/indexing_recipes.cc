// Recipes for the ops that gather, scatter, count and search.
#include <algorithm>
#include <array>
#include <numeric>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/kernel_case.h"

namespace podsim {
namespace {
namespace indexing_recipes {

using enum Values;

void Table(KernelCase& c, const Shape& shape, Values values = kExact) {
  const bool is_variable = c.Has("Resource") || (c.Has("Scatter") && !c.Has("Tensor"));
  if (is_variable) {
    c.Variable(shape, values);
  } else {
    c.Data(shape, values);
  }
}

void Gather(KernelCase& c) {
  const Shape shape = c.Sizes(c.draft().Between(1, 3));
  const int batch = c.Is("Gather") ? 0 : c.draft().Below(std::ssize(shape));
  const int axis =
      c.Is("GatherV2") ? c.draft().Between(batch, static_cast<int>(shape.size()) - 1) : batch;
  Table(c, shape, c.draft().Perhaps(kCorners));
  c.Indices(Shape(shape.begin(), shape.begin() + batch) + c.AnyShape(batch > 0 ? 1 : 0, 2),
            shape[axis]);
  if (c.Is("GatherV2")) c.Integer(c.Written(axis, shape.size()));
  if (batch > 0) c.Attr("batch_dims", batch);
}

// Which of two writes to one place wins is left open, so an update gets no index twice.
Shape DrawPlaces(KernelCase& c, int64_t places) {
  Shape chosen;
  const std::vector<int> order = c.draft().Shuffled(CountUp(places));
  for (int left = c.draft().Below(std::min<int64_t>(places, 4) + 1); left > 0; --left)
    chosen.push_back(c.Has("Update") ? order[chosen.size()] : c.draft().Below(places));
  return chosen;
}

void ScatterRows(KernelCase& c) {
  Shape shape = c.Sizes(c.draft().Between(1, 3));
  Table(c, shape);
  const Shape rows = DrawPlaces(c, shape[0]);
  c.Integers(rows);
  shape[0] = std::ssize(rows);
  c.Data(c.draft().Chance(20) ? Shape() : shape, c.Has("Div") ? kPositive : kExact);
}

void ByManyIndices(KernelCase& c) {
  const Shape indexed = c.Sizes(c.draft().Between(1, 2));
  const Shape rest = c.Sizes(c.draft().Below(2));
  if (!c.Is("ScatterNd")) Table(c, indexed + rest);
  const Shape places = DrawPlaces(c, Product(indexed));
  Shape indices;
  for (const int64_t place : places) {
    if (indexed.size() == 2) indices.push_back(place / indexed[1]);
    indices.push_back(place % indexed.back());
  }
  if (!indices.empty() && c.draft().MakesMistake()) indices.back() = indexed.back();
  c.Integers(indices, {std::ssize(places), std::ssize(indexed)});
  if (c.Has("Scatter")) c.Data(Shape{std::ssize(places)} + rest);
  if (c.Is("ScatterNd")) c.Integers(indexed + rest);
}

void Partition(KernelCase& c) {
  const Shape leading = c.AnyShape(1, 2);
  const int count = c.draft().Between(1, 3);
  c.Data(leading + c.Sizes(c.draft().Below(2)), c.draft().Perhaps(kCorners));
  c.Indices(leading, count);
  c.Attr("num_partitions", count);
  c.FetchFirst(count);
}

// Every row is named, since TensorFlow leaves the others uninitialised.
void Stitch(KernelCase& c) {
  const Shape lengths = c.Sizes(c.draft().Between(1, 3));
  const Shape row = c.Sizes(c.draft().Below(2));
  const std::vector<int> order =
      c.draft().Shuffled(CountUp(std::accumulate(lengths.begin(), lengths.end(), int64_t{0})));
  auto next = order.begin();
  c.Repeat(static_cast<int>(lengths.size()));
  for (const int64_t length : lengths) {
    c.Integers({next, next + length});
    next += length;
  }
  c.Repeat(static_cast<int>(lengths.size()));
  for (const int64_t length : lengths) c.Data(Shape{length} + row, c.draft().Perhaps(kCorners));
}

void Distinct(KernelCase& c) {
  c.NextDType({DType::kS32, DType::kS64, DType::kU8, DType::kS16});
  c.Data(c.AnyShape(1, 1), c.draft().Perhaps(kCorners));
  if (c.Is("ListDiff")) c.Data(c.Sizes(1));
}

void UnsortedSegments(KernelCase& c) {
  const Shape leading = c.Sizes(c.draft().Between(1, 2));
  const int segments = c.draft().Between(1, 4);
  c.Data(leading + c.Sizes(c.draft().Below(2)));
  c.Indices(leading, segments);
  c.Integer(segments);
}

void SortedSegments(KernelCase& c) {
  const Shape shape = c.Sizes(c.draft().Between(1, 2));
  c.Data(shape);
  Shape ids(c.Has("Sparse") ? c.draft().Between(1, 5) : shape[0]);
  if (c.Has("Sparse")) c.Indices({std::ssize(ids)}, shape[0]);
  for (int64_t& id : ids) id = c.draft().Below(4);
  std::ranges::sort(ids);
  c.Integers(ids);
  if (c.Has("NumSegments")) c.Integer(ids.back() + c.draft().Between(1, 2));
}

void OneHot(KernelCase& c) {
  const Shape shape = c.AnyShape(0, 2);
  const int depth = c.draft().Between(1, 4);
  c.Indices(shape, depth + 1);
  c.Integer(depth);
  c.Data({}, kPositive);
  c.Data({});
  c.Attr("axis", c.draft().Below(std::ssize(shape) + 2) - 1);
}

void TopK(KernelCase& c) {
  const Shape shape = c.AnyShape(1);
  c.Data(shape, HoldsFloats(c.NextDType()) ? kExact : c.draft().Perhaps(kCorners));
  c.Integer(c.draft().Below(shape.back() + 1));
  c.DTypeOf("index_type", {DType::kS32, DType::kS64});
}

void InTopK(KernelCase& c) {
  const Shape shape = c.Sizes(2);
  c.Data(shape, c.draft().Perhaps(kSpecial));
  c.Indices({shape[0]}, shape[1]);
  c.Integer(c.draft().Below(4));
}

void Bucketize(KernelCase& c) {
  c.Data(c.AnyShape(), c.draft().Perhaps(kSpecial));
  std::vector<double> boundaries(c.draft().Between(1, 4));
  for (double& boundary : boundaries) boundary = c.draft().Between(-8, 8) / 2.0;
  if (!c.draft().MakesMistake()) std::ranges::sort(boundaries);
  c.Attr("boundaries", boundaries);
}

void Bincount(KernelCase& c) {
  const Shape shape = c.Sizes(c.draft().Between(1, 2));
  const int bins = c.draft().Between(1, 5);
  c.Indices(shape, bins + 1);
  c.Integer(bins);
  c.Data(!c.Flag("binary_output") && c.draft().Chance(50) ? shape : Shape{0});
}

void Where(KernelCase& c) {
  // TensorFlow's CPU kernel refuses it.
  if (c.NextDType() == DType::kF16) c.KeepAlone();
  c.Data(c.AnyShape(1), c.draft().Perhaps(kSpecial));
}

constexpr auto kRecipes = std::to_array<KernelRecipe>({
    {"Gather GatherV2 ResourceGather", Gather},
    {"ScatterAdd ScatterSub ScatterUpdate ResourceScatterAdd ResourceScatterSub "
     "ResourceScatterMul ResourceScatterDiv ResourceScatterMax ResourceScatterMin "
     "ResourceScatterUpdate",
     ScatterRows},
    {"GatherNd ResourceGatherNd ScatterNd TensorScatterAdd TensorScatterSub TensorScatterMax "
     "TensorScatterMin TensorScatterUpdate ResourceScatterNdAdd ResourceScatterNdSub "
     "ResourceScatterNdUpdate",
     ByManyIndices},
    {"DynamicPartition", Partition},
    {"DynamicStitch ParallelDynamicStitch", Stitch},
    {"Unique ListDiff", Distinct},
    {"UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
     UnsortedSegments},
    {"SegmentSum SegmentMean SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN "
     "SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments "
     "SparseSegmentSqrtNWithNumSegments",
     SortedSegments},
    {"OneHot", OneHot},
    {"TopKV2", TopK},
    {"InTopKV2", InTopK},
    {"Bucketize", Bucketize},
    {"DenseBincount", Bincount},
    {"Where", Where},
});

}  // namespace indexing_recipes
}  // namespace

absl::Span<const KernelRecipe> IndexingRecipes() { return indexing_recipes::kRecipes; }

}  // namespace podsim
