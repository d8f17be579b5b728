#include "podsim/sim/lowering/tf_kernels/tf_rows.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/gather_scatter.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

void NeedIndicesBelow(const Tensor& indices, int64_t limit) {
  if (!indices.has_values()) return;
  for (const int64_t index : IntegersOf(indices))
    Need(index >= 0 && index < limit, "the index ", index, " is not in [0, ", limit, ")");
}

void CountRowTraffic(const TfOp& op, const Tensor& indices, const Tensor& rows, int64_t passes) {
  op.bytes = SaturatingAdd(indices.byte_size(), SaturatingMultiply(passes, rows.byte_size()));
}

Tensor GatherAlong(const Tensor& table, const Tensor& indices, int64_t axis, int64_t batch) {
  const Shape& shape = table.shape();
  const int64_t rank = std::ssize(indices.shape());
  NeedIndicesBelow(indices, shape[axis]);
  IndexDimensions dimensions{.collapsed = {axis},
                             .indexed = {axis},
                             .operand_batch = Others({}, batch),
                             .indices_batch = Others({}, batch),
                             .index_vector = rank};
  for (int64_t i = batch; i < std::ssize(shape); ++i) {
    if (i != axis) dimensions.within_slice.push_back(i < axis ? i : i - 1 + rank - batch);
  }
  if (shape[axis] == 0 && indices.element_count() == 0) {
    const Shape picked(indices.shape().begin() + batch, indices.shape().end());
    const Shape before = Joined({shape.begin(), shape.begin() + axis}, picked);
    return Reshape(table, Joined(before, {shape.begin() + axis + 1, shape.end()}));
  }
  Shape sizes = shape;
  std::fill_n(sizes.begin(), batch, 1);
  sizes[axis] = 1;
  return Gather(table, indices, dimensions, sizes);
}

Tensor RowsFor(const Tensor& data, const Tensor& ids) {
  const Shape& shape = data.shape();
  const size_t rank = ids.shape().size();
  Need(shape.size() >= rank && std::equal(ids.shape().begin(), ids.shape().end(), shape.begin()),
       "the shape of ", data.TypeString(), " must start with that of ", ids.TypeString());
  return Reshape(
      data, Joined({ids.element_count()}, {shape.begin() + std::ssize(ids.shape()), shape.end()}));
}

Tensor Flattened(const Tensor& tensor) { return Reshape(tensor, {tensor.element_count()}); }

Tensor Positions(const Shape& values) {
  return IntegerTensor(DType::kS64, {std::ssize(values)}, values);
}

Tensor ScatterRows(const Tensor& table, const Tensor& ids, const Tensor& rows,
                   std::string_view combination) {
  if (!AllHaveValues({table, ids, rows})) return WithoutValues(table);
  if (table.element_count() == 0) return table;
  const IndexDimensions dimensions{.within_slice = Others({0}, rows.shape().size()),
                                   .collapsed = {0},
                                   .indexed = {0},
                                   .index_vector = 1};
  const auto replace = [](const Tensors& old_and_new) { return Tensors{old_and_new[1]}; };
  const Combiner combiner =
      combination == kReplace ? Combiner{.apply = replace} : Combiner{FindElementwise(combination)};
  return Scatter({table}, Flattened(ids), {rows}, dimensions, combiner)[0];
}

}  // namespace podsim
