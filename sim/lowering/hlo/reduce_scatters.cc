#include "podsim/sim/lowering/hlo/reduce_scatters.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/primitives/elementwise.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/kernels/primitives/packing.h"
#include "podsim/sim/lowering/hlo/exchanges.h"
#include "podsim/sim/lowering/hlo/value_graph.h"

namespace podsim {
namespace {

bool IsConversion(const FlowNode& op) { return op.opcode == "convert"; }

struct ScatteredResult {
  int64_t dimension = 0;
  // The all-reduce's result, and its conversions on the way to the slices.
  std::vector<int> values;
};

class ScatterFinder {
 public:
  explicit ScatterFinder(const Dataflow& flow) : flow_(flow), graph_(flow) {}

  std::optional<ScatteredResult> Of(int result, const DeviceGroups& groups) const {
    const std::vector<int> values = graph_.Downstream(result, IsConversion);
    std::set<std::optional<int64_t>> dimensions;
    for (const int value : values) {
      if (graph_.is_result(value) || !graph_.carried_to(value).empty()) return std::nullopt;
      for (const FlowNode* user : graph_.users(value)) {
        if (!IsConversion(*user)) dimensions.insert(DimensionOfOwnBlock(*user, groups));
      }
    }
    if (dimensions.size() != 1 || !*dimensions.begin()) return std::nullopt;
    return ScatteredResult{**dimensions.begin(), values};
  }

 private:
  static constexpr size_t kMostIndexValues = 64;

  std::optional<int64_t> DimensionOfOwnBlock(const FlowNode& slice,
                                             const DeviceGroups& groups) const {
    if (slice.opcode != "dynamic-slice") return std::nullopt;
    const Shape& whole = flow_.type(slice.inputs[0]).dimensions;
    const Shape& block = flow_.type(slice.outputs[0]).dimensions;
    if (whole.size() != block.size()) return std::nullopt;
    const int64_t dimension = std::ranges::mismatch(whole, block).in1 - whole.begin();
    if (dimension == std::ssize(whole) || slice.inputs.size() != whole.size() + 1)
      return std::nullopt;
    for (const std::vector<int>& group : groups) {
      Shape joined = block;
      joined[dimension] = SaturatingMultiply(block[dimension], std::ssize(group));
      if (joined != whole) return std::nullopt;
    }
    const bool is_own = StartsAtOwnBlock(slice.inputs[dimension + 1], block[dimension], groups);
    return is_own ? std::optional(dimension) : std::nullopt;
  }

  bool StartsAtOwnBlock(int start, int64_t length, const DeviceGroups& groups) const {
    const std::vector<int> sources =
        graph_.Upstream(start, [](const FlowNode& op) { return op.kind == FlowNode::Kind::kOp; });
    if (sources.size() > kMostIndexValues || std::ranges::count(sources, Dataflow::kPosition) == 0)
      return false;
    bool has_values = true;
    for (const int value : sources) {
      const FlowNode* op = graph_.maker(value);
      const bool is_fixed =
          op != nullptr ? op->kind == FlowNode::Kind::kOp && op->outputs.size() == 1
                        : value == Dataflow::kPosition || graph_.carried_from(value).size() == 1;
      if (!is_fixed || flow_.type(value).element_count() > limits::kSteeringElements) return false;
      if (op != nullptr && !op->primitive.apply) has_values = false;
    }
    // The text elides a long table of offsets. What is sliced by it has no values either.
    if (!has_values) return true;
    for (const std::vector<int>& group : groups) {
      for (int rank = 0; rank < std::ssize(group); ++rank) {
        std::map<int, Tensor> known = {
            {Dataflow::kPosition, *Tensor::Of<int32_t>({}, {group[rank]})}};
        const absl::StatusOr<Tensor> index = CallKernel([&] { return Evaluate(start, known); });
        if (!index.ok() || !index->has_values() || IntegersOf(*index) != Shape{rank * length})
          return false;
      }
    }
    return true;
  }

  Tensor Evaluate(int value, std::map<int, Tensor>& known) const {
    if (known.contains(value)) return known[value];
    const FlowNode* op = graph_.maker(value);
    if (op == nullptr) return Evaluate(graph_.carried_from(value)[0], known);
    Tensors operands;
    for (const int input : op->inputs) operands.push_back(Evaluate(input, known));
    known[value] = op->primitive.apply(operands)[0];
    return known[value];
  }

  const Dataflow& flow_;
  ValueGraph graph_;
};

// The result keeps its declared type, with the device's block in every place, so that the slices
// give the same values as before.
FlowNode ReduceScatterOf(const Dataflow& flow, const FlowNode& all_reduce, size_t operand,
                         int64_t dimension) {
  FlowNode node{.kind = all_reduce.kind,
                .hlo = all_reduce.hlo,
                .opcode = "reduce-scatter",
                .inputs = {all_reduce.inputs[operand]},
                .outputs = {all_reduce.outputs[operand]}};
  Exchange exchange = *all_reduce.exchange;
  exchange.spec.op = CollectiveOp::kReduceScatter;
  if (exchange.pack) {
    const HloArray& type = flow.type(node.outputs[0]);
    const Packing packing{.dtype = type.dtype,
                          .operand_blocks = std::ssize(exchange.groups[0]),
                          .dimension = dimension};
    Shape block = type.dimensions;
    block[dimension] /= packing.operand_blocks;
    exchange.pack = [packing](const Tensors& in) { return Tensors{PackBlocks(in, packing)}; };
    exchange.unpack = [packing, block](const Tensors& in) {
      const Tensors own(packing.operand_blocks, Reshape(in[0], block));
      return Tensors{Concatenate(own, packing.dimension)};
    };
  }
  node.exchange = std::make_shared<Exchange>(std::move(exchange));
  return node;
}

// Appends a reduce-scatter for each scattered result, and an all-reduce for the rest.
void SplitAllReduce(const Dataflow& flow, const FlowNode& all_reduce,
                    const std::map<int, int64_t>& dimensions, std::vector<FlowNode>& nodes) {
  FlowNode rest{.kind = all_reduce.kind, .hlo = all_reduce.hlo, .opcode = all_reduce.opcode};
  for (size_t i = 0; i < all_reduce.outputs.size(); ++i) {
    if (const auto dimension = dimensions.find(all_reduce.outputs[i]);
        dimension != dimensions.end()) {
      nodes.push_back(ReduceScatterOf(flow, all_reduce, i, dimension->second));
    } else {
      rest.inputs.push_back(all_reduce.inputs[i]);
      rest.outputs.push_back(all_reduce.outputs[i]);
    }
  }
  if (rest.outputs.empty()) return;
  const ElementwiseOp* reducer = all_reduce.exchange->pack ? FindElementwise("add") : nullptr;
  rest.exchange = std::make_shared<Exchange>(BindCollective(flow, rest, reducer));
  nodes.push_back(std::move(rest));
}

}  // namespace

int RestoreReduceScatters(Dataflow& flow) {
  // By the all-reduce's result.
  std::map<int, int64_t> dimensions;
  const ScatterFinder finder(flow);
  ForEachRegion(flow.main, [&](const FlowRegion& region) {
    for (const FlowNode& node : region.nodes) {
      const bool is_plain_sum = node.kind == FlowNode::Kind::kCollective &&
                                node.opcode == "all-reduce" && node.handle == 0 &&
                                node.exchange->spec.reduce == Reduction::kSum;
      if (!is_plain_sum) continue;
      for (const int output : node.outputs) {
        const std::optional<ScatteredResult> scattered = finder.Of(output, node.exchange->groups);
        if (!scattered) continue;
        dimensions[output] = scattered->dimension;
        for (const int value : scattered->values)
          flow.values[value].shrinkage = std::ssize(node.exchange->groups[0]);
      }
    }
  });
  ForEachRegion(flow.main, [&](FlowRegion& region) {
    const auto is_scattered = [&](int value) { return dimensions.contains(value); };
    for (FlowNode& node : std::exchange(region.nodes, {})) {
      if (std::ranges::any_of(node.outputs, is_scattered)) {
        SplitAllReduce(flow, node, dimensions, region.nodes);
      } else {
        region.nodes.push_back(std::move(node));
      }
    }
  });
  return static_cast<int>(dimensions.size());
}

}  // namespace podsim
