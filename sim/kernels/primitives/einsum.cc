// Every axis gets a label, and those of an ellipsis get labels of their own. Each operand is cut
// down to its diagonal, and summed over the labels that nothing else has. What is left is one
// batched matrix product, whose axes are then put where the equation wants them.

#include "podsim/sim/kernels/primitives/einsum.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/contraction.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/folds.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/model/arrays/indexing.h"

namespace podsim {
namespace {

// A letter's code. The last axis of an ellipsis is -1, the one before it -2, and so on.
using Labels = std::vector<int64_t>;
using LabelSizes = std::map<int64_t, int64_t>;

struct Subscript {
  Labels WithEllipsis(int64_t axes) const {
    Labels labels = letters;
    for (int64_t label = -1; label >= -axes; --label)
      labels.insert(labels.begin() + *ellipsis, label);
    return labels;
  }

  Labels letters;
  // How many letters come before it.
  std::optional<int64_t> ellipsis;
};

struct LabelledTensor {
  Tensor tensor;
  Labels labels;
};

Subscript ParseSubscript(std::string_view text) {
  Subscript subscript;
  for (std::string_view rest = text; !rest.empty();) {
    if (!subscript.ellipsis && Consume(rest, "...")) {
      subscript.ellipsis = std::ssize(subscript.letters);
      continue;
    }
    Need(absl::ascii_isalpha(rest[0]), "the subscript ", Quoted(text),
         " may have only letters and one ellipsis");
    subscript.letters.push_back(rest[0]);
    rest.remove_prefix(1);
  }
  return subscript;
}

Labels LabelsOf(std::string_view text, const Tensor& operand) {
  const Subscript subscript = ParseSubscript(text);
  const int64_t unnamed = std::ssize(operand.shape()) - std::ssize(subscript.letters);
  Need(subscript.ellipsis ? unnamed >= 0 : unnamed == 0, "the subscript ", Quoted(text),
       " does not suit ", operand.TypeString());
  return subscript.WithEllipsis(unnamed);
}

bool HasLabel(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) != labels.end();
}

// The first axis of each of `wanted`.
Shape AxesOfLabels(const Labels& labels, const Labels& wanted) {
  Shape axes;
  for (const int64_t label : wanted)
    axes.push_back(std::ranges::find(labels, label) - labels.begin());
  return axes;
}

Labels DistinctLabels(const Labels& labels) {
  Labels distinct;
  for (const int64_t label : labels) {
    if (!HasLabel(distinct, label)) distinct.push_back(label);
  }
  return distinct;
}

Shape ShapeOfLabels(const Labels& labels, const LabelSizes& sizes) {
  Shape shape;
  for (const int64_t label : labels) shape.push_back(sizes.at(label));
  return shape;
}

LabelSizes SizesOfLabels(const std::vector<LabelledTensor>& operands) {
  LabelSizes sizes;
  for (const auto& [tensor, labels] : operands) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const int64_t size = tensor.shape()[axis];
      int64_t& known = sizes.try_emplace(labels[axis], size).first->second;
      const bool broadcasts = labels[axis] < 0 && (known == 1 || size == 1);
      Need(known == size || broadcasts, "axis ", axis, " of ", tensor.TypeString(),
           " needs the size ", known, ", which its label has elsewhere");
      if (known == 1) known = size;
    }
  }
  return sizes;
}

// For each distinct label, how far one step along all of its axes at once moves in the array.
Shape DiagonalStrides(const Labels& labels, const Shape& shape) {
  const Labels distinct = DistinctLabels(labels);
  const Shape places = AxesOfLabels(distinct, labels);
  const Shape strides = StridesOf(shape);
  Shape diagonal(distinct.size());
  for (size_t axis = 0; axis < labels.size(); ++axis) diagonal[places[axis]] += strides[axis];
  return diagonal;
}

LabelledTensor TakeDiagonal(const LabelledTensor& operand) {
  const Labels labels = DistinctLabels(operand.labels);
  if (labels == operand.labels) return operand;
  const Tensor& whole = operand.tensor;
  const Tensor blank =
      Blank(whole.dtype(), Pick(whole.shape(), AxesOfLabels(operand.labels, labels)));
  if (!whole.has_values()) return {blank, labels};
  Bytes bytes = RoomFor(blank);
  ForEachOffset(blank.shape(), DiagonalStrides(operand.labels, whole.shape()), 0,
                [&](int64_t position, int64_t offset) {
                  CopyElement(whole.bytes().data(), offset, bytes.data(), position,
                              SizeOf(whole.dtype()));
                });
  return {WithBytes(blank, std::move(bytes)), labels};
}

// The inverse: `diagonal` has the distinct labels, and the rest of the result is zero.
Tensor SpreadDiagonal(const Tensor& diagonal, const Labels& labels, const Shape& shape) {
  if (diagonal.shape().size() == labels.size()) return diagonal;
  Tensor blank = Blank(diagonal.dtype(), shape);
  if (!diagonal.has_values()) return blank;
  Bytes bytes = RoomFor(blank);
  ForEachOffset(
      diagonal.shape(), DiagonalStrides(labels, shape), 0, [&](int64_t position, int64_t offset) {
        CopyElement(diagonal.bytes().data(), position, bytes.data(), offset, SizeOf(blank.dtype()));
      });
  return WithBytes(blank, std::move(bytes));
}

// Sums over each label that is not among `needed`.
LabelledTensor SumOut(const LabelledTensor& operand, const Labels& needed, double& flops) {
  Labels kept = operand.labels;
  std::erase_if(kept, [&](int64_t label) { return !HasLabel(needed, label); });
  if (kept == operand.labels) return operand;
  const Tensor& tensor = operand.tensor;
  flops += static_cast<double>(tensor.element_count());
  const Shape kept_axes = AxesOfLabels(operand.labels, kept);
  if (!tensor.has_values()) return {Blank(tensor.dtype(), Pick(tensor.shape(), kept_axes)), kept};
  const Tensor zero = WithReals(Blank(tensor.dtype(), {}), {0});
  const Shape summed = Others(kept_axes, operand.labels.size());
  return {Reduce({tensor}, {zero}, summed, {FindElementwise("add")})[0], kept};
}

// Drops the axes that broadcast, which makes them free axes of the other operand.
LabelledTensor DropBroadcastAxes(const LabelledTensor& operand, const LabelSizes& sizes) {
  Labels kept;
  for (size_t axis = 0; axis < operand.labels.size(); ++axis) {
    const int64_t label = operand.labels[axis];
    if (operand.tensor.shape()[axis] == sizes.at(label)) kept.push_back(label);
  }
  return {Reshape(operand.tensor, ShapeOfLabels(kept, sizes)), kept};
}

LabelledTensor ContractPair(const LabelledTensor& lhs, const LabelledTensor& rhs,
                            const Labels& output, EinsumResult& work) {
  Labels batch;
  Labels contracted;
  Labels free;
  for (const int64_t label : DistinctLabels(Joined(lhs.labels, rhs.labels))) {
    if (!HasLabel(lhs.labels, label) || !HasLabel(rhs.labels, label)) {
      free.push_back(label);
    } else if (HasLabel(output, label)) {
      batch.push_back(label);
    } else {
      contracted.push_back(label);
    }
  }
  const DotDimensions dimensions{AxesOfLabels(lhs.labels, batch), AxesOfLabels(rhs.labels, batch),
                                 AxesOfLabels(lhs.labels, contracted),
                                 AxesOfLabels(rhs.labels, contracted)};
  const Tensor product = Dot(lhs.tensor, rhs.tensor, dimensions, lhs.tensor.dtype());
  const auto free_size = [&](const LabelledTensor& operand) {
    const Shape named = AxesOfLabels(operand.labels, Joined(batch, contracted));
    return Product(Pick(operand.tensor.shape(), Others(named, operand.labels.size())));
  };
  work.rows = free_size(lhs);
  work.columns = free_size(rhs);
  work.depth = Product(Pick(lhs.tensor.shape(), dimensions.lhs_contracting));
  work.flops += 2 * static_cast<double>(product.element_count()) * static_cast<double>(work.depth);
  return {product, Joined(batch, free)};
}

Labels OutputLabels(std::string_view text, const LabelSizes& sizes) {
  const Subscript subscript = ParseSubscript(text);
  const int64_t unnamed = sizes.empty() ? 0 : std::max<int64_t>(-sizes.begin()->first, 0);
  Need(unnamed == 0 || subscript.ellipsis, "its output needs an ellipsis, for ",
       Counted(unnamed, "axis", "axes"));
  for (const int64_t label : subscript.letters) {
    Need(sizes.contains(label), "no operand has the output's label ",
         std::string(1, static_cast<char>(label)));
  }
  return subscript.WithEllipsis(unnamed);
}

}  // namespace

EinsumResult Einsum(std::string_view equation, const Tensors& operands) {
  const size_t arrow = equation.find("->");
  Need(arrow != std::string_view::npos, "its equation ", Quoted(equation), " needs a '->'");
  std::vector<std::string_view> subscripts = Split(equation.substr(0, arrow), ',');
  if (subscripts.empty()) subscripts.emplace_back();
  Need(subscripts.size() == operands.size() && operands.size() <= 2, "its equation ",
       Quoted(equation), " needs a subscript for each of one or two operands, and it has ",
       Counted(std::ssize(operands), "operand"));
  std::vector<LabelledTensor> terms;
  for (size_t i = 0; i < operands.size(); ++i)
    terms.push_back({operands[i], LabelsOf(subscripts[i], operands[i])});
  const LabelSizes sizes = SizesOfLabels(terms);
  const Labels output = OutputLabels(equation.substr(arrow + 2), sizes);

  EinsumResult work;
  for (LabelledTensor& term : terms) term = DropBroadcastAxes(TakeDiagonal(term), sizes);
  LabelledTensor result;
  if (terms.size() == 1) {
    result = SumOut(terms[0], output, work.flops);
  } else {
    const LabelledTensor lhs = SumOut(terms[0], Joined(output, terms[1].labels), work.flops);
    const LabelledTensor rhs = SumOut(terms[1], Joined(output, terms[0].labels), work.flops);
    result = ContractPair(lhs, rhs, output, work);
  }
  const Tensor ordered =
      Transpose(result.tensor, AxesOfLabels(result.labels, DistinctLabels(output)));
  work.tensor = SpreadDiagonal(ordered, output, ShapeOfLabels(output, sizes));
  return work;
}

}  // namespace podsim
