#include "podsim/sim/lowering/hlo/exchanges.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/packing.h"
#include "podsim/sim/kernels/reduce.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/node_reader.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/lowering/hlo/ragged_all_to_all.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {
namespace {

std::optional<Reduction> ReductionOf(const ElementwiseOp* reducer, DType dtype) {
  const std::string_view name = reducer == nullptr ? "" : reducer->name;
  if (name == "add") return Reduction::kSum;
  if (IsComplex(dtype)) return std::nullopt;
  if (name == "multiply") return Reduction::kProd;
  if (name == "maximum" || (name == "or" && dtype == DType::kPred)) return Reduction::kMax;
  if (name == "minimum" || (name == "and" && dtype == DType::kPred)) return Reduction::kMin;
  return std::nullopt;
}

CollectiveOp OpOf(const FlowNode& node) {
  using Op = CollectiveOp;
  if (node.opcode == "all-reduce") return Op::kAllReduce;
  if (node.opcode == "all-gather") return Op::kAllGather;
  if (node.opcode == "reduce-scatter") return Op::kReduceScatter;
  if (node.opcode == "collective-reduce") return Op::kReduce;
  if (node.opcode == "collective-permute") return Op::kCollectivePermute;
  return node.opcode == "collective-broadcast" ? Op::kBroadcast : Op::kAllToAll;
}

// Returns whether the groups, as written, have every device. Each of the rest gets its own.
bool ReadGroups(const NodeReader& op, Exchange& exchange) {
  const Dataflow& flow = op.flow;
  const FlowNode& node = op.node;
  if (exchange.spec.op == CollectiveOp::kCollectivePermute) {
    op.Text("source_target_pairs");  // Fails if it is missing.
    const DeviceGroups pairs = *op.Pairs();
    if (!pairs.empty()) exchange.groups = flow.devices.Positions(*flow.module, *node.hlo, pairs);
    return true;
  }
  exchange.groups = flow.devices.Positions(*flow.module, *node.hlo, op.Groups());
  const bool has_root = exchange.spec.has_root();
  const bool allows_uneven_groups = has_root || exchange.spec.op == CollectiveOp::kAllReduce;
  std::vector<bool> is_member(flow.devices.count());
  for (const std::vector<int>& group : exchange.groups) {
    op.Expect(allows_uneven_groups || group.size() == exchange.groups[0].size(),
              "its groups differ in size");
    for (const int member : group) {
      op.Expect(!is_member[member], "device ", member, " is in its groups twice");
      is_member[member] = true;
    }
  }
  const size_t written = exchange.groups.size();
  for (int position = 0; position < flow.devices.count(); ++position) {
    if (is_member[position]) continue;
    op.Expect(has_root, "device ", position, " of ", flow.devices.count(),
              " is in none of its groups");
    exchange.groups.push_back({position});
  }
  return exchange.groups.size() == written;
}

// The types of what one block of the flat tensor holds. It checks them against the results.
Tensors PiecesOf(const NodeReader& op, const Tensors& operands, const Packing& packing,
                 bool has_dimension) {
  Tensors pieces;
  for (const Tensor& operand : operands) {
    Shape shape = operand.shape();
    if (has_dimension) {
      op.ExpectDimensions({packing.dimension}, shape.size());
      op.Expect(shape[packing.dimension] % packing.operand_blocks == 0, "dimension ",
                packing.dimension, " does not divide among ", packing.operand_blocks, " members");
      shape[packing.dimension] /= packing.operand_blocks;
    }
    pieces.push_back(Blank(operand.dtype(), shape));
  }
  CheckShapes(op, [&](const Tensors&) {
    if (!has_dimension) return pieces;
    Tensors results;
    for (const Tensor& piece : pieces) {
      Shape shape = piece.shape();
      shape[packing.dimension] =
          SaturatingMultiply(shape[packing.dimension], packing.result_blocks);
      results.push_back(Blank(piece.dtype(), shape));
    }
    return results;
  });
  return pieces;
}

// Checks the shapes of a collective with blocks of one size, and says how to compute its values.
void BindBlocks(const NodeReader& op, const ElementwiseOp* reducer, bool has_values,
                Exchange& exchange) {
  const CollectiveOp kind = exchange.spec.op;
  const Tensors operands = op.Call([&] { return BlanksOf(op.flow, op.node.inputs); });
  const int64_t members =
      kind == CollectiveOp::kCollectivePermute ? 1 : std::ssize(exchange.groups[0]);
  // An all-to-all either splits each array along a dimension, or has an array for each member.
  const bool is_split_all_to_all =
      kind == CollectiveOp::kAllToAll && op.node.hlo->Find("dimensions");
  const bool splits = is_split_all_to_all || kind == CollectiveOp::kReduceScatter;
  const bool joins = is_split_all_to_all || kind == CollectiveOp::kAllGather;
  Packing packing{.operand_blocks = splits ? members : 1,
                  .result_blocks = joins ? members : 1,
                  .dimension = splits || joins ? op.Dimension() : 0};
  if (kind == CollectiveOp::kAllToAll && !is_split_all_to_all) {
    op.Expect(std::ssize(operands) == members, "it needs an operand for each of ", members,
              " members");
    for (const Tensor& operand : operands)
      op.Expect(operand == operands[0], "its operands differ in type");
  }
  const Tensors pieces = PiecesOf(op, operands, packing, /*has_dimension=*/splits || joins);

  if (kind == CollectiveOp::kAllReduce || kind == CollectiveOp::kReduceScatter) {
    packing.dtype = operands[0].dtype();
    const std::optional<Reduction> reduction = ReductionOf(reducer, packing.dtype);
    exchange.spec.reduce = reduction.value_or(Reduction::kSum);
    const auto has_that_dtype = [&](const Tensor& other) { return other.dtype() == packing.dtype; };
    if (!reduction || !std::ranges::all_of(operands, has_that_dtype)) return;
  }
  if (!has_values) return;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].dtype() != op.flow.type(op.node.outputs[i]).dtype) return;
  }
  exchange.pack = [packing](const Tensors& in) { return Tensors{PackBlocks(in, packing)}; };
  exchange.unpack = [packing, pieces](const Tensors& in) {
    return UnpackBlocks(in[0], pieces, packing);
  };
}

}  // namespace

Exchange BindCollective(const Dataflow& flow, const FlowNode& node, const ElementwiseOp* reducer) {
  const NodeReader op(flow, node);
  Exchange exchange{.spec = {.op = OpOf(node)},
                    .channel = static_cast<int>(op.Integer("channel_id", 0))};
  const bool has_every_device = ReadGroups(op, exchange);
  const bool has_values = has_every_device && CanHoldValues(flow, node);
  op.Expect(!node.inputs.empty(), "it has no operand");
  if (node.opcode == "ragged-all-to-all") {
    if (has_values) BindRaggedAllToAll(op, exchange);
    return exchange;
  }
  // A permute in place moves parts of an array that only its other operands know, and a reduce
  // leaves all but its root's result open.
  const bool has_open_results =
      node.hlo->Find("slice_sizes") || exchange.spec.op == CollectiveOp::kReduce;
  if (!has_open_results) BindBlocks(op, reducer, has_values, exchange);
  return exchange;
}

FlowNode WaitFor(const FlowNode& start) {
  FlowNode wait{.kind = FlowNode::Kind::kWait,
                .hlo = start.hlo,
                .opcode = start.opcode,
                .inputs = start.inputs,
                .handle = start.handle};
  wait.inputs.insert(wait.inputs.end(), start.outputs.begin(), start.outputs.end());
  return wait;
}

int64_t BytesOf(const Dataflow& flow, const FlowNode& exchange) {
  if (exchange.exchange->bytes) return *exchange.exchange->bytes;
  if (exchange.opcode == "ragged-all-to-all" || exchange.hlo->Find("slice_sizes"))
    return DenseBytes(flow.values[exchange.inputs[0]]);
  const bool counts_results =
      exchange.opcode == "all-gather" || exchange.kind == FlowNode::Kind::kReceive;
  int64_t bytes = 0;
  for (const int value : counts_results ? exchange.outputs : exchange.inputs)
    bytes = SaturatingAdd(bytes, DenseBytes(flow.values[value]));
  return bytes;
}

CollectiveRequest RequestFor(const Dataflow& flow, const FlowNode& exchange,
                             const std::vector<int>& order) {
  CollectiveRequest request{
      exchange.exchange->spec, exchange.exchange->groups, {}, BytesOf(flow, exchange)};
  for (std::vector<int>& group : request.groups) {
    for (int& member : group) member = order[member];
  }
  if (exchange.kind == FlowNode::Kind::kCollective &&
      request.spec.op != CollectiveOp::kCollectivePermute)
    return request;
  request.spec.op = CollectiveOp::kCollectivePermute;
  for (const std::vector<int>& pair : request.groups)
    request.spec.pairs.emplace_back(pair[0], pair[1]);
  request.groups = {order};
  return request;
}

}  // namespace podsim
