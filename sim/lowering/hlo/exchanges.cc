#include "podsim/sim/lowering/hlo/exchanges.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/hlo/syntax/attributes.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/kernels/reduce.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/lowering/hlo/ragged_all_to_all.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/collective_spec.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {
namespace {

// However many operands an op has, one flat tensor is moved. It holds blocks, of which a member
// gets or gives one, and each block has a piece of every array.
struct Packing {
  // Of the flat tensor. Only a reduction needs more than bytes.
  DType dtype = DType::kU8;
  // The blocks in the operands and in the results, and the dimension that each is split along.
  int64_t operand_blocks = 1;
  int64_t result_blocks = 1;
  int64_t dimension = 0;
};

int64_t FlatLength(const Tensor& tensor, DType dtype) { return tensor.byte_size() / SizeOf(dtype); }

Tensor Pack(const Tensors& operands, const Packing& packing) {
  std::vector<Tensors> by_block(packing.operand_blocks);
  for (const Tensor& operand : operands) {
    const Tensors pieces = by_block.size() == 1
                               ? Tensors{operand}
                               : SplitEvenly(operand, packing.dimension, packing.operand_blocks);
    for (size_t i = 0; i < pieces.size(); ++i)
      by_block[i].push_back(
          Reinterpret(pieces[i], packing.dtype, {FlatLength(pieces[i], packing.dtype)}));
  }
  Tensors flat;
  for (const Tensors& block : by_block) flat.insert(flat.end(), block.begin(), block.end());
  return Concatenate(flat, 0);
}

// `pieces` are the types of what one block holds.
Tensors Unpack(const Tensor& flat, const Tensors& pieces, const Packing& packing) {
  std::vector<Tensors> by_result(pieces.size());
  int64_t start = 0;
  for (int64_t block = 0; block < packing.result_blocks; ++block) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      const int64_t end = start + FlatLength(pieces[i], packing.dtype);
      by_result[i].push_back(Reinterpret(Slice(flat, {{std::exchange(start, end), end}}),
                                         pieces[i].dtype(), pieces[i].shape()));
    }
  }
  Tensors results;
  for (const Tensors& parts : by_result)
    results.push_back(parts.size() == 1 ? parts[0] : Concatenate(parts, packing.dimension));
  return results;
}

std::optional<Reduction> ReductionOf(const ElementwiseOp* reducer, DType dtype) {
  const std::string_view name = reducer == nullptr ? "" : reducer->name;
  if (name == "add") return Reduction::kSum;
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
bool ReadGroups(const Dataflow& flow, const FlowNode& node, Exchange& exchange) {
  const HloAttributes attributes(*flow.module, *node.hlo);
  if (exchange.spec.op == CollectiveOp::kCollectivePermute) {
    attributes.Text("source_target_pairs");
    if (const DeviceGroups pairs = *attributes.Pairs(); !pairs.empty())
      exchange.groups = flow.devices.Positions(*flow.module, *node.hlo, pairs);
    return true;
  }
  exchange.groups = flow.devices.Positions(*flow.module, *node.hlo, attributes.Groups());
  const bool has_root = exchange.spec.has_root();
  std::vector<int> memberships(flow.devices.count());
  for (const std::vector<int>& group : exchange.groups) {
    Need(group.size() == exchange.groups[0].size() || has_root ||
             exchange.spec.op == CollectiveOp::kAllReduce,
         "its groups differ in size");
    for (const int member : group)
      Need(++memberships[member] == 1, "device ", member, " is in its groups twice");
  }
  const size_t written = exchange.groups.size();
  for (int position = 0; position < flow.devices.count(); ++position) {
    if (memberships[position] > 0) continue;
    Need(has_root, "device ", position, " of ", flow.devices.count(), " is in none of its groups");
    exchange.groups.push_back({position});
  }
  return exchange.groups.size() == written;
}

Exchange Bind(const Dataflow& flow, const FlowNode& node, const ElementwiseOp* reducer) {
  const HloAttributes attributes(*flow.module, *node.hlo);
  const CollectiveOp op = OpOf(node);
  Exchange exchange{.spec = {.op = op},
                    .channel = static_cast<int>(attributes.Integer("channel_id", 0))};
  bool has_values = ReadGroups(flow, node, exchange) && CanHoldValues(flow, node);
  Need(!node.inputs.empty(), "it has no operand");
  if (node.opcode == "ragged-all-to-all" && has_values)
    BindRaggedAllToAll(BlanksOf(flow, node.inputs), exchange);
  // A permute in place moves parts of an array that only its other operands know, and a reduce
  // leaves all but its root's result open.
  if (node.opcode == "ragged-all-to-all" || node.hlo->Find("slice_sizes") ||
      op == CollectiveOp::kReduce)
    return exchange;

  const Tensors operands = BlanksOf(flow, node.inputs);
  const int64_t members =
      op == CollectiveOp::kCollectivePermute ? 1 : std::ssize(exchange.groups[0]);
  const bool splits = op == CollectiveOp::kReduceScatter ||
                      (op == CollectiveOp::kAllToAll && node.hlo->Find("dimensions"));
  const bool joins = op == CollectiveOp::kAllGather || (op == CollectiveOp::kAllToAll && splits);
  Packing packing{.operand_blocks = splits ? members : 1,
                  .result_blocks = joins ? members : 1,
                  .dimension = splits || joins ? attributes.Dimension() : 0};
  if (op == CollectiveOp::kAllToAll && !splits) {
    Need(std::ssize(operands) == members, "it needs an operand for each of ", members, " members");
    for (const Tensor& operand : operands)
      Need(operand == operands[0], "its operands differ in type");
  }
  Tensors pieces;
  for (const Tensor& operand : operands) {
    Shape shape = operand.shape();
    if (splits || joins) NeedDimensions({packing.dimension}, shape.size());
    if (splits)
      Need(shape[packing.dimension] % members == 0, "dimension ", packing.dimension,
           " does not divide among ", members, " members");
    if (splits) shape[packing.dimension] /= members;
    pieces.push_back(Blank(operand.dtype(), shape));
  }
  CheckShapes(flow, node, [&](const Tensors&) {
    Tensors results = pieces;
    for (Tensor& result : results) {
      Shape shape = result.shape();
      if (joins) shape[packing.dimension] = SaturatingMultiply(shape[packing.dimension], members);
      result = Blank(result.dtype(), shape);
    }
    return results;
  });
  if (op == CollectiveOp::kAllReduce || op == CollectiveOp::kReduceScatter) {
    packing.dtype = operands[0].dtype();
    const std::optional<Reduction> reduction = ReductionOf(reducer, packing.dtype);
    exchange.spec.reduce = reduction.value_or(Reduction::kSum);
    has_values &= reduction &&
                  std::all_of(operands.begin(), operands.end(),
                              [&](const Tensor& other) { return other.dtype() == packing.dtype; });
  }
  for (size_t i = 0; has_values && i < operands.size(); ++i)
    has_values = operands[i].dtype() == flow.type(node.outputs[i]).dtype;
  if (!has_values) return exchange;
  exchange.pack = [packing](const Tensors& in) { return Tensors{Pack(in, packing)}; };
  exchange.unpack = [packing, pieces](const Tensors& in) { return Unpack(in[0], pieces, packing); };
  return exchange;
}

}  // namespace

Exchange BindCollective(const Dataflow& flow, const FlowNode& node, const ElementwiseOp* reducer) {
  try {
    return Bind(flow, node, reducer);
  } catch (const KernelError& error) {
    flow.module->Fail(*node.hlo, error.what());
  }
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
  if (exchange.opcode == "ragged-all-to-all" || exchange.hlo->Find("slice_sizes"))
    return DenseBytes(flow.values[exchange.inputs[0]]);
  const bool counts_results =
      exchange.opcode == "all-gather" || exchange.kind == FlowNode::Kind::kReceive;
  int64_t bytes = 0;
  for (const int value : counts_results ? exchange.outputs : exchange.inputs)
    bytes = SaturatingAdd(bytes, DenseBytes(flow.values[value]));
  return bytes;
}

}  // namespace podsim
