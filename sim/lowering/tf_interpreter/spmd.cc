#include "podsim/sim/lowering/tf_interpreter/spmd.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace podsim {
namespace {

// The box of an operand that broadcasts to this box of the result.
Tile Project(const Shape& result, const Tile& box, const Shape& operand) {
  Tile part{Shape(operand.size()), operand};
  const size_t leading = box.shape.size() - operand.size();
  for (size_t i = 0; i < operand.size(); ++i) {
    const size_t at = leading + i;
    if (operand[i] != result[at]) continue;
    part.offset[i] = box.offset[at];
    part.shape[i] = box.shape[at];
  }
  return part;
}

bool IsSplit(const GraphValue& value, std::optional<size_t> axis = std::nullopt) {
  return std::any_of(value.pieces.begin(), value.pieces.end(), [&](const Piece& piece) {
    return piece.tile && (axis ? piece.tile->shape[*axis] != value.shape[*axis]
                               : piece.tile->shape != value.shape);
  });
}

// The whole of a matrix, but for the range along `axis` that another tile has along `from`.
Tile Strip(const Shape& shape, size_t axis, const Tile& tile, size_t from) {
  Tile strip{{0, 0}, shape};
  strip.offset[axis] = tile.offset[from];
  strip.shape[axis] = tile.shape[from];
  return strip;
}

// If an operand is split along the axis that the result keeps, each core makes a strip of the
// result. Otherwise each takes its range of the contracted axis, and the results are partial sums.
Sharing ShareProduct(const GraphTrace& trace, const NodeAttrs& attrs, const GraphValues& in,
                     const Shape& result) {
  const std::array<size_t, 2> kept = {attrs.Flag("transpose_a").value_or(false) ? 1U : 0U,
                                      attrs.Flag("transpose_b").value_or(false) ? 0U : 1U};
  Sharing sharing;
  for (const size_t side : {0, 1}) {
    if (!IsSplit(in[side], kept[side])) continue;
    for (const Piece& piece : in[side].pieces) {
      CoreShare& share = sharing.shares.emplace_back(
          CoreShare{trace.DeviceOf(piece), {{}, {}}, Strip(result, side, *piece.tile, kept[side])});
      share.inputs[side] = Strip(in[side].shape, kept[side], *piece.tile, kept[side]);
    }
    return sharing;
  }
  const GraphValue& split = in[IsSplit(in[0]) ? 0 : 1];
  const size_t depth = 1 - kept[IsSplit(in[0]) ? 0 : 1];
  if (!IsSplit(split)) return sharing;
  std::set<std::pair<Shape, Shape>> seen;
  for (const Piece& piece : split.pieces) {
    // A tile that several cores hold must be summed once.
    const bool is_new = seen.emplace(piece.tile->offset, piece.tile->shape).second;
    if (!is_new) continue;
    sharing.shares.push_back({trace.DeviceOf(piece),
                              {Strip(in[0].Type().shape(), 1 - kept[0], *piece.tile, depth),
                               Strip(in[1].Type().shape(), 1 - kept[1], *piece.tile, depth)}});
  }
  sharing.is_partial = true;
  return sharing;
}

}  // namespace

Sharing ShareOp(const GraphTrace& trace, std::string_view op, const TfKernel* kernel,
                const NodeAttrs& attrs, const GraphValues& inputs, const Shape& result,
                const std::vector<int>& cores) {
  Sharing sharing =
      op == "MatMul" && cores.size() > 1 ? ShareProduct(trace, attrs, inputs, result) : Sharing();
  if (!sharing.shares.empty()) return sharing;
  sharing.is_partial = false;
  const bool is_elementwise =
      kernel != nullptr &&
      (kernel->kind == TfKernel::Kind::kElementwise ||
       (op == "BiasAdd" && attrs.Text("data_format").value_or("NHWC") == "NHWC"));
  const auto leader = std::find_if(inputs.begin(), inputs.end(), [&](const GraphValue& input) {
    return IsSplit(input) && input.shape == result;
  });
  if (is_elementwise && cores.size() > 1 && leader != inputs.end()) {
    for (const Piece& piece : leader->pieces) {
      CoreShare& share = sharing.shares.emplace_back(
          CoreShare{.device = trace.DeviceOf(piece), .output = piece.tile});
      for (const GraphValue& input : inputs)
        share.inputs.emplace_back(Project(result, *piece.tile, input.Type().shape()));
    }
    return sharing;
  }
  // What one core alone holds stays there.
  const auto lone = std::find_if(inputs.begin(), inputs.end(), [&](const GraphValue& input) {
    return input.pieces.size() == 1 &&
           std::count(cores.begin(), cores.end(), trace.DeviceOf(input.pieces[0])) > 0;
  });
  for (const int core :
       lone == inputs.end() ? cores : std::vector{trace.DeviceOf(lone->pieces[0])}) {
    sharing.shares.push_back({core, std::vector<std::optional<Tile>>(inputs.size())});
  }
  return sharing;
}

}  // namespace podsim
