// Updates of some rows of a variable or a tensor. The "Nd" ops index several leading axes at once,
// and so do the same to a view in which those axes are one.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/types/span.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/lowering/tf_kernels/tf_rows.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Op = const TfOp&;
using enum TfKernel::Kind;

Tensors UpdateRows(Op op, std::string_view combination) {
  const Shape& shape = op.in(0).shape();
  const Tensor& updates = op.in(2);
  Need(!shape.empty(), "its variable needs an axis");
  const Shape wanted = Joined(op.in(1).shape(), {shape.begin() + 1, shape.end()});
  if (!updates.shape().empty()) NeedShape(updates, wanted);
  NeedIndicesBelow(op.in(1), shape[0]);
  const Tensor rows = RowsFor(BroadcastTo(updates, wanted), op.in(1));
  if (combination == "divide") NeedNoZeroDivisor(rows);
  op.flops = static_cast<double>(rows.element_count());
  CountRowTraffic(op, op.in(1), rows, /*passes=*/3);
  return {ScatterRows(op.in(0), op.in(1), rows, combination)};
}

struct RowView {
  Tensor table;
  // One for each index, in the indices' shape less its last axis.
  Tensor ids;
};

RowView ViewAsRows(Op op, const Tensor& tensor, const Tensor& indices) {
  const std::string policy = op.attrs.Text("bad_indices_policy").value_or("");
  if (!policy.empty() && policy != "DEFAULT" && policy != "ERROR")
    TfOp::Unsupported(Cat("podsim has no kernel for the bad_indices_policy ", Quoted(policy)));
  const Shape& shape = tensor.shape();
  Need(!shape.empty() && !indices.shape().empty(), "its tensor and its indices each need an axis");
  const int64_t depth = indices.shape().back();
  Need(depth <= std::ssize(shape), "its indices name more axes than ", tensor.TypeString(), " has");
  const Shape indexed(shape.begin(), shape.begin() + depth);
  const Shape row(shape.begin() + depth, shape.end());
  RowView view{Reshape(tensor, Joined({Product(indexed)}, row)),
               Blank(DType::kS64, {indices.shape().begin(), indices.shape().end() - 1})};
  if (!indices.has_values()) return view;

  const Shape numbers = IntegersOf(indices);
  Shape ids(CountWithinLimit(view.ids));
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const int64_t size = indexed[i % depth];
    Need(numbers[i] >= 0 && numbers[i] < size, "the index ", numbers[i], " is not in [0, ", size,
         ")");
    ids[i / depth] = (ids[i / depth] * size) + numbers[i];
  }
  view.ids = WithIntegers(view.ids, ids);
  return view;
}

Tensors GatherNd(Op op) {
  const RowView view = ViewAsRows(op, op.in(0), op.in(1));
  Tensor rows = GatherAlong(view.table, view.ids);
  CountRowTraffic(op, op.in(1), rows, /*passes=*/2);
  return {std::move(rows)};
}

Tensor ScatterNdInto(Op op, const Tensor& tensor, const Tensor& indices, const Tensor& updates,
                     std::string_view combination) {
  if (indices.element_count() == 0 && updates.element_count() == 0) return tensor;
  Need(indices.shape().size() >= 2, "its indices need at least two axes");
  const RowView view = ViewAsRows(op, tensor, indices);
  const Shape& table = view.table.shape();
  NeedShape(updates, Joined(view.ids.shape(), {table.begin() + 1, table.end()}));
  op.flops = static_cast<double>(updates.element_count());
  const Tensor rows = RowsFor(updates, view.ids);
  return Reshape(ScatterRows(view.table, view.ids, rows, combination), tensor.shape());
}

Tensors ScatterNd(Op op) {
  const Tensor zeros = op.Filled(op.in(1).dtype(), op.Vector(2), 0);
  const std::string_view sum = zeros.dtype() == DType::kPred ? "or" : "add";
  return {ScatterNdInto(op, zeros, op.in(0), op.in(1), sum)};
}

template <KernelName kCombination>
Tensors ScatterIntoVariable(Op op) {
  return UpdateRows(op, kCombination.view());
}

template <KernelName kCombination>
Tensors ScatterNdIntoCopy(Op op) {
  return {ScatterNdInto(op, op.in(0), op.in(1), op.in(2), kCombination.view())};
}

template <KernelName kCombination>
Tensors ScatterNdIntoVariable(Op op) {
  if (op.in(1).shape().size() == 1)
    TfOp::Unsupported("podsim has no kernel for it where its indices are a vector");
  CountRowTraffic(op, op.in(1), op.in(2), /*passes=*/3);
  return ScatterNdIntoCopy<kCombination>(op);
}

constexpr auto kScatterKernels = std::to_array<TfKernel>({
    {"ScatterAdd", kUpdate, ScatterIntoVariable<"add">},
    {"ScatterSub", kUpdate, ScatterIntoVariable<"subtract">},
    {"ScatterUpdate", kUpdate, ScatterIntoVariable<"replace">},
    {"ResourceScatterAdd", kUpdate, ScatterIntoVariable<"add">},
    {"ResourceScatterSub", kUpdate, ScatterIntoVariable<"subtract">},
    {"ResourceScatterMul", kUpdate, ScatterIntoVariable<"multiply">},
    {"ResourceScatterDiv", kUpdate, ScatterIntoVariable<"divide">},
    {"ResourceScatterMax", kUpdate, ScatterIntoVariable<"maximum">},
    {"ResourceScatterMin", kUpdate, ScatterIntoVariable<"minimum">},
    {"ResourceScatterUpdate", kUpdate, ScatterIntoVariable<"replace">},
    {"GatherNd", kPlain, GatherNd},
    {"ResourceGatherNd", kPlain, GatherNd},
    {"ScatterNd", kPlain, ScatterNd},
    {"TensorScatterAdd", kPlain, ScatterNdIntoCopy<"add">},
    {"TensorScatterSub", kPlain, ScatterNdIntoCopy<"subtract">},
    {"TensorScatterMax", kPlain, ScatterNdIntoCopy<"maximum">},
    {"TensorScatterMin", kPlain, ScatterNdIntoCopy<"minimum">},
    {"TensorScatterUpdate", kPlain, ScatterNdIntoCopy<"replace">},
    {"ResourceScatterNdAdd", kUpdate, ScatterNdIntoVariable<"add">},
    {"ResourceScatterNdSub", kUpdate, ScatterNdIntoVariable<"subtract">},
    {"ResourceScatterNdUpdate", kUpdate, ScatterNdIntoVariable<"replace">},
});

}  // namespace

absl::Span<const TfKernel> TfScatterKernels() { return kScatterKernels; }

}  // namespace podsim
