#include "podsim/sim/kernels/primitives/gather_scatter.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {
namespace {

// Pairs the elements of the slices with those of the operand, for a gather and a scatter alike. The
// offsets within a slice are the same for all, and are worked out once. Each slice then adds its
// start, which is its position in the batch dimensions plus its index.
class SliceWalk {
 public:
  SliceWalk(const Shape& operand, const Tensor& indices, const IndexDimensions& dimensions)
      : operand_(operand), indices_(indices), dimensions_(dimensions) {
    const Shape& shape = indices.shape();
    const int64_t vector = dimensions.index_vector;
    Need(vector >= 0 && vector <= std::ssize(shape), "the indices have no dimension ", vector);
    Need((vector < std::ssize(shape) ? shape[vector] : 1) == std::ssize(dimensions.indexed),
         "an index has the wrong length");
    const Shape absent = Joined(dimensions.collapsed, dimensions.operand_batch);
    NeedDimensions(absent, operand.size());
    NeedDimensions(Joined(dimensions.indexed, dimensions.operand_batch), operand.size());
    NeedDimensions(
        Joined(dimensions.indices_batch, vector < std::ssize(shape) ? Shape{vector} : Shape()),
        shape.size());
    Need(Pick(operand, dimensions.operand_batch) == Pick(shape, dimensions.indices_batch),
         "the batch dimensions differ in size");
    sliced_ = Others(absent, operand.size());
    listed_ = Others({vector}, shape.size());
    Need(sliced_.size() == dimensions.within_slice.size(), "a slice has the wrong rank");
    NeedDimensions(dimensions.within_slice, rank());
    between_slices_ = Others(dimensions.within_slice, rank());
  }

  // Of the slices.
  size_t rank() const { return sliced_.size() + listed_.size(); }

  Shape SlicesShape(const Shape& sizes) const {
    Need(sizes.size() == operand_.size(), "a slice has the wrong rank");
    Shape shape(rank());
    for (size_t i = 0; i < sliced_.size(); ++i) {
      Need(sizes[sliced_[i]] <= operand_[sliced_[i]], "the slice does not fit in dimension ",
           sliced_[i]);
      shape[dimensions_.within_slice[i]] = sizes[sliced_[i]];
    }
    for (size_t i = 0; i < listed_.size(); ++i)
      shape[between_slices_[i]] = indices_.shape()[listed_[i]];
    return shape;
  }

  // The sizes of one slice, by dimension of the operand.
  Shape SizesIn(const Shape& slices) const {
    Need(slices.size() == rank(), "the updates have the wrong rank");
    Shape sizes(operand_.size(), 1);
    for (size_t i = 0; i < sliced_.size(); ++i)
      sizes[sliced_[i]] = slices[dimensions_.within_slice[i]];
    return sizes;
  }

  // Calls `visit` with flat positions in the operand and in the slices.
  template <typename Visitor>
  void Walk(const Shape& slices, bool clamps, const Visitor& visit) const {
    if (Product(slices) == 0 || Product(operand_) == 0) return;
    const Shape sizes = SizesIn(slices);
    const Shape strides = StridesOf(operand_);
    const Shape slice_strides = StridesOf(slices);
    const Shape index_strides = Joined(StridesOf(indices_.shape()), {0});
    const std::vector<int64_t> numbers = PositionsOf(indices_);
    std::vector<std::pair<int64_t, int64_t>> steps;
    ForEachOffset(Pick(sizes, sliced_), Pick(strides, sliced_), 0,
                  [&](int64_t, int64_t step) { steps.emplace_back(step, 0); });
    ForEachOffset(Pick(sizes, sliced_), Pick(slice_strides, dimensions_.within_slice), 0,
                  [&](int64_t i, int64_t step) { steps[i].second = step; });
    // Empty for a slice that is dropped.
    const auto start_of = [&](const Shape& at) -> std::optional<int64_t> {
      const int64_t first =
          std::inner_product(at.begin(), at.end(), index_strides.begin(), int64_t{0});
      int64_t offset = 0;
      for (size_t i = 0; i < dimensions_.operand_batch.size(); ++i)
        offset += at[dimensions_.indices_batch[i]] * strides[dimensions_.operand_batch[i]];
      for (int64_t i = 0; i < std::ssize(dimensions_.indexed); ++i) {
        const int64_t dimension = dimensions_.indexed[i];
        const int64_t start = numbers[first + (i * index_strides[dimensions_.index_vector])];
        const int64_t inside =
            std::clamp<int64_t>(start, 0, operand_[dimension] - sizes[dimension]);
        if (inside != start && !clamps) return std::nullopt;
        offset += inside * strides[dimension];
      }
      return offset;
    };
    ForEachOffset(Pick(slices, between_slices_), Pick(slice_strides, between_slices_), 0,
                  [&](int64_t ordinal, int64_t slice) {
                    const std::optional<int64_t> start = start_of(IndexAt(ordinal));
                    if (!start) return;
                    for (const auto& [in_operand, in_slices] : steps)
                      visit(*start + in_operand, slice + in_slices);
                  });
  }

 private:
  // Where the index of the nth slice starts.
  Shape IndexAt(int64_t ordinal) const {
    Shape at(indices_.shape().size());
    for (const auto dimension : std::views::reverse(listed_)) {
      const int64_t size = indices_.shape()[dimension];
      at[dimension] = ordinal % size;
      ordinal /= size;
    }
    return at;
  }

  const Shape& operand_;
  const Tensor& indices_;
  const IndexDimensions& dimensions_;
  // Dimensions: of the operand that a slice has, of the indices that list slices, and of the
  // slices that do.
  Shape sliced_;
  Shape listed_;
  Shape between_slices_;
};

}  // namespace

Tensor Gather(const Tensor& operand, const Tensor& indices, const IndexDimensions& dimensions,
              const Shape& slice_sizes) {
  const SliceWalk walk(operand.shape(), indices, dimensions);
  Tensor blank = Blank(operand.dtype(), walk.SlicesShape(slice_sizes));
  if (!operand.has_values() || !indices.has_values()) return blank;
  Bytes bytes = RoomFor(blank);
  const int size = SizeOf(operand.dtype());
  walk.Walk(blank.shape(), /*clamps=*/true, [&](int64_t from, int64_t to) {
    CopyElement(operand.bytes().data(), from, bytes.data(), to, size);
  });
  return WithBytes(blank, std::move(bytes));
}

Tensors Scatter(const Tensors& operands, const Tensor& indices, const Tensors& updates,
                const IndexDimensions& dimensions, const Combiner& combiner) {
  Need(!operands.empty() && operands.size() == updates.size(), "each operand needs its updates");
  const SliceWalk walk(operands[0].shape(), indices, dimensions);
  const Shape slices = walk.SlicesShape(walk.SizesIn(updates[0].shape()));
  Tensors blanks;
  for (size_t i = 0; i < operands.size(); ++i) {
    NeedShape(operands[i], operands[0].shape());
    NeedShape(updates[i], slices);
    blanks.push_back(Blank(operands[i].dtype(), operands[i].shape()));
  }
  if (!AllHaveValues(operands) || !AllHaveValues(updates) || !indices.has_values()) return blanks;
  Accumulators accumulators(operands, updates, combiner);
  walk.Walk(slices, /*clamps=*/false,
            [&](int64_t to, int64_t from) { accumulators.Add(to, from); });
  return std::move(accumulators).Finish();
}

}  // namespace podsim
