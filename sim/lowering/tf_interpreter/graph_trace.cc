#include "podsim/sim/lowering/tf_interpreter/graph_trace.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/kernels/primitives/reduce_into.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/sharding/tiles/tile_math.h"

namespace podsim {
namespace {

Tensor Combine(const CollectiveSpec& spec, const Tensors& inputs) {
  if (spec.op == CollectiveOp::kAllGather) return Concatenate(inputs, 0);
  if (!AllHaveValues(inputs)) return Blank(inputs[0].dtype(), inputs[0].shape());
  Bytes sum(inputs[0].bytes().begin(), inputs[0].bytes().end());
  for (size_t i = 1; i < inputs.size(); ++i)
    ReduceInto(spec.reduce, inputs[0].dtype(), inputs[i].bytes().data(), sum.data(),
               inputs[0].element_count());
  return WithBytes(inputs[0], std::move(sum));
}

}  // namespace

TraceCost::TraceCost(const std::optional<KernelCost>& cost) {
  if (!cost) return;
  flops_ = cost->flops;
  bytes_ = cost->bytes;
  skips_launch_ = cost->skips_launch;
  form_ = Form::kPlain;
  if (cost->time) {
    form_ = Form::kTimed;
    const int64_t time = cost->time->count();
    std::memcpy(words_.data(), &time, sizeof(time));
  } else if (cost->shape) {
    form_ = Form::kShaped;
    words_ = {cost->shape->m, cost->shape->n, cost->shape->k};
    family_ = cost->shape->family;
    precision_ = cost->shape->precision;
    is_causal_ = cost->shape->is_causal;
  }
}

KernelCost TraceCost::Unpack() const {
  KernelCost cost{.flops = flops_, .bytes = bytes_, .skips_launch = skips_launch_};
  if (form_ == Form::kTimed) {
    int64_t time = 0;
    std::memcpy(&time, words_.data(), sizeof(time));
    cost.time = Duration(time);
  } else if (form_ == Form::kShaped) {
    cost.shape = KernelShape{family_, precision_, is_causal_, words_[0], words_[1], words_[2]};
  }
  return cost;
}

KernelCost CostOfOp(const Tensors& inputs, const Tensors& results, std::optional<double> flops) {
  KernelCost cost;
  for (const Tensor& input : inputs) cost.bytes = SaturatingAdd(cost.bytes, input.byte_size());
  for (const Tensor& result : results) {
    cost.bytes = SaturatingAdd(cost.bytes, result.byte_size());
    cost.flops += static_cast<double>(result.element_count());
  }
  cost.flops = flops.value_or(cost.flops);
  const DType dtype = results.empty() ? DType::kF32 : results[0].dtype();
  cost.shape = KernelShape::Elementwise(PrecisionOf(dtype));
  return cost;
}

Numbers OpsOf(const GraphValue& value) {
  Numbers ops = value.after;
  for (const Piece& piece : value.pieces) {
    if (piece.op >= 0) ops.push_back(piece.op);
  }
  return ops;
}

Tensor Assemble(const Shape& shape, const std::vector<Tile>& tiles, const Tensors& parts) {
  Tensor blank = Blank(parts[0].dtype(), shape);
  if (!AllHaveValues(parts)) return blank;
  Bytes bytes = RoomFor(blank);
  const Shape origin(shape.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    NeedShape(parts[i], tiles[i].shape);
    CopyBox({parts[i].bytes().data(), tiles[i].shape, origin},
            {bytes.data(), shape, tiles[i].offset}, tiles[i].shape, SizeOf(blank.dtype()));
  }
  return WithBytes(blank, std::move(bytes));
}

absl::Status CheckShape(const Tensor& tensor, const Shape& shape) {
  return CheckWithKernel([&] { NeedShape(tensor, shape); });
}

absl::Status GraphTrace::CheckLimit() const {
  if (std::ssize(ops) <= most_ops_) return absl::OkStatus();
  return Refuse(Reason::kLimitExceeded, "the run has more ops than the limit of ", most_ops_,
                "; does a loop never end?");
}

int GraphTrace::Add(TraceOp op) {
  ops.push_back(std::move(op));
  return static_cast<int>(ops.size()) - 1;
}

int GraphTrace::Mark(const Step& step) {
  return Add(
      {.device = step.device, .name = step.name, .after = step.after, .follows = step.follows});
}

int GraphTrace::AddTensor(const Tensor& data, int device) {
  const auto number = static_cast<int>(tensors.size());
  tensors.push_back({WithoutValues(data), device, number, data.has_values()});
  return number;
}

std::vector<Piece> GraphTrace::Compute(const Step& step, const std::vector<Piece>& inputs,
                                       const Tensors& results, const ValueFunction& apply,
                                       const std::optional<KernelCost>& cost) {
  const int number = Mark(step);
  TraceOp& op = ops.back();
  op.cost = TraceCost(cost);
  bool inputs_have_values = true;
  for (const Piece& input : inputs) {
    op.inputs.push_back(input.tensor);
    if (input.op >= 0) op.after.push_back(input.op);
    inputs_have_values &= input.data.has_values();
  }
  std::vector<Piece> pieces;
  for (const Tensor& result : results) {
    op.outputs.push_back(AddTensor(result, step.device));
    pieces.push_back({op.outputs.back(), number, result});
    // Values that come from shapes alone are known already.
    if (result.has_values() && !op.apply)
      op.apply =
          inputs_have_values && apply ? apply : [results](const Tensors&) { return results; };
  }
  const bool is_alias = !cost && !inputs.empty() && !results.empty() &&
                        results[0].byte_size() == inputs[0].data.byte_size();
  if (is_alias) tensors[op.outputs[0]].buffer = tensors[inputs[0].tensor].buffer;
  return pieces;
}

Piece GraphTrace::Source(const Step& step, const Tensor& data) {
  return Compute(step, {}, {data}, nullptr, std::nullopt)[0];
}

Piece GraphTrace::Send(const Piece& piece, const Numbers& after, int device) {
  const int from = DeviceOf(piece);
  if (from == device && after.empty()) return piece;
  Numbers all = after;
  if (piece.op >= 0) all.push_back(piece.op);
  PODSIM_CHECK(!all.empty());
  const auto [copy, is_new] =
      copies_.try_emplace({piece.tensor, *std::max_element(all.begin(), all.end()), device});
  if (is_new && from == device)
    copy->second = {piece.tensor, Mark({ops[all[0]].name, device, all})};
  if (is_new && from != device) {
    const int tensor = AddTensor(piece.data, device);
    copy->second = {tensor, Add({.kind = TraceOp::Kind::kTransfer,
                                 .device = from,
                                 .name = ops[all.back()].name,
                                 .after = all,
                                 .inputs = {piece.tensor},
                                 .outputs = {tensor}})};
  }
  return {copy->second.first, copy->second.second, piece.data};
}

absl::StatusOr<Piece> GraphTrace::Cut(const Piece& piece, const Tile& own, const Tile& part) {
  if (own == part) return piece;
  std::vector<SliceRange> ranges;
  for (size_t i = 0; i < own.shape.size(); ++i)
    ranges.push_back(
        {part.offset[i] - own.offset[i], part.offset[i] - own.offset[i] + part.shape[i]});
  const ValueFunction slice = [ranges](const Tensors& in) { return Tensors{Slice(in[0], ranges)}; };
  PODSIM_ASSIGN_OR_RETURN(const Tensors results, CallKernel([&] { return slice({piece.data}); }));
  return Compute({Cat(ops[piece.op].name, "/split"), DeviceOf(piece)}, {piece}, results, slice,
                 CostOfOp(results, results, 0))[0];
}

absl::StatusOr<Piece> GraphTrace::Fetch(const GraphValue& value, int device,
                                        const std::optional<Tile>& box) {
  if (!box && value.pieces.size() == 1 && !value.pieces[0].tile)
    return Send(value.pieces[0], value.after, device);
  const Tensor type = value.Type();
  const Tile whole{Shape(type.shape().size()), type.shape()};
  const Tile wanted = box.value_or(whole);
  if (Product(wanted.shape) == 0) {
    const Tensor empty = Blank(type.dtype(), wanted.shape);
    return Source({ops[value.pieces[0].op].name, device, OpsOf(value)},
                  value.pieces[0].data.has_values() ? WithBytes(empty, {}) : empty);
  }
  return FetchTiles(value, device, whole, wanted);
}

// Each tile that overlaps the box is cut where it is, and sent. The parts are joined on the device.
absl::StatusOr<Piece> GraphTrace::FetchTiles(const GraphValue& value, int device, const Tile& whole,
                                             const Tile& wanted) {
  // Of the holders of one tile, the device itself is the best.
  std::map<Shape, const Piece*> holders;
  for (const Piece& piece : value.pieces) {
    const Tile own = piece.tile.value_or(whole);
    if (Overlap(own, wanted) && (!holders.contains(own.offset) || DeviceOf(piece) == device))
      holders[own.offset] = &piece;
  }
  std::vector<Piece> parts;
  std::vector<Tile> tiles;
  Tensors data;
  for (const auto& [offset, piece] : holders) {
    const Tile own = piece->tile.value_or(whole);
    const Tile part = *Overlap(own, wanted);
    PODSIM_ASSIGN_OR_RETURN(const Piece cut, Cut(*piece, own, part));
    parts.push_back(Send(cut, value.after, device));
    data.push_back(parts.back().data);
    tiles.push_back(Within(part, wanted));
  }
  PODSIM_CHECK(!parts.empty());
  if (parts.size() == 1) return Piece{parts[0].tensor, parts[0].op, parts[0].data};
  const ValueFunction join = [shape = wanted.shape, tiles](const Tensors& in) {
    return Tensors{Assemble(shape, tiles, in)};
  };
  PODSIM_ASSIGN_OR_RETURN(const Tensors results, CallKernel([&] { return join(data); }));
  return Compute({Cat(ops[parts[0].op].name, "/concat"), device}, parts, results, join,
                 CostOfOp(data, results, 0))[0];
}

absl::StatusOr<std::vector<Piece>> GraphTrace::Collective(const std::vector<Step>& members,
                                                          const std::vector<Piece>& inputs,
                                                          const CollectiveSpec& spec) {
  Tensors data;
  std::set<int> devices;
  TraceOp op{.kind = TraceOp::Kind::kCollective,
             .device = members[0].device,
             .name = members[0].name,
             .spec = std::make_shared<const CollectiveSpec>(spec)};
  for (size_t i = 0; i < members.size(); ++i) {
    data.push_back(inputs[i].data);
    devices.insert(members[i].device);
    Step arrival = members[i];
    arrival.after.push_back(inputs[i].op);
    op.after.push_back(Mark(arrival));
    op.inputs.push_back(inputs[i].tensor);
  }
  PODSIM_ASSIGN_OR_RETURN(const Tensor result, CallKernel([&] { return Combine(spec, data); }));
  std::vector<Piece> outputs;
  if (devices.size() < members.size()) {
    // Replicas that share a device cannot form a ring, so the first combines for all.
    std::vector<Piece> gathered;
    for (size_t i = 0; i < members.size(); ++i)
      gathered.push_back(Send(inputs[i], {op.after[i]}, op.device));
    const Piece sum = Compute(
        {op.name, op.device}, gathered, {result},
        [spec](const Tensors& in) { return Tensors{Combine(spec, in)}; },
        CostOfOp(data, {result}))[0];
    for (const Step& member : members) outputs.push_back(Send(sum, {}, member.device));
    return outputs;
  }
  for (const Step& member : members) op.outputs.push_back(AddTensor(result, member.device));
  const int number = Add(std::move(op));
  for (size_t i = 0; i < members.size(); ++i)
    outputs.push_back(
        {ops[number].outputs[i], Mark({members[i].name, members[i].device, {number}}), result});
  return outputs;
}

}  // namespace podsim
