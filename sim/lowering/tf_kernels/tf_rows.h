// Reading and updating a table's rows by their ids, which many of TensorFlow's kernels come to.

#pragma once

#include <cstdint>
#include <string_view>

#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// A vector of s64.
Tensor Positions(const Shape& values);
Tensor Flattened(const Tensor& tensor);
void NeedIndicesBelow(const Tensor& indices, int64_t limit);
// `data` has a row for each of `ids`. This gives them along one axis.
Tensor RowsFor(const Tensor& data, const Tensor& ids);

// As GatherV2 does. The first `batch` axes of the table and the indices move together.
Tensor GatherAlong(const Tensor& table, const Tensor& indices, int64_t axis = 0, int64_t batch = 0);
// Combines each row into the table's row of its id, in order. An id out of range drops its row.
// `combination` is an element-wise kernel's name, or kReplace.
Tensor ScatterRows(const Tensor& table, const Tensor& ids, const Tensor& rows,
                   std::string_view combination);
inline constexpr std::string_view kReplace = "replace";

// A lookup or an update touches the rows that it names, and not the whole table.
void CountRowTraffic(const TfOp& op, const Tensor& indices, const Tensor& rows, int64_t passes);

}  // namespace podsim
