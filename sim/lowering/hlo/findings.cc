#include "podsim/sim/lowering/hlo/findings.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/numeric/int128.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/lowering/hlo/emit.h"
#include "podsim/sim/lowering/hlo/exchanges.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/kernel_costs.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"
#include "podsim/sim/lowering/hlo/value_graph.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;
constexpr size_t kMostFlagged = 5;

bool LacksValues(const FlowNode& node) {
  if (node.kind == Kind::kCollective) return !node.exchange->pack;
  return node.kind == Kind::kOp && !node.primitive.apply && !node.exchange &&
         node.opcode != "after-all";
}

// A custom call's target, or else the opcode, with any type of which podsim holds no values.
std::string ShapeOnlyName(const Dataflow& flow, const FlowNode& node) {
  if (!node.hlo->target().empty()) return std::string(node.hlo->target());
  for (const std::vector<int>* values : {&node.outputs, &node.inputs}) {
    for (const int value : *values) {
      const HloArray& type = flow.type(value);
      if (!HasValues(type.dtype) && type.element_bits > 0)
        return Cat(node.opcode, " of ", type.element);
    }
  }
  return std::string(node.opcode);
}

std::string_view BasisOfCost(const FlowNode& node) {
  if (node.kind == Kind::kCollective) return "collective";
  if (node.primitive.is_free) return "none";
  if (node.given_cost) return "given";
  if (node.primitive.is_uncosted || node.runs_on_host) return "unknown";
  return node.primitive.is_heavy ? "flops" : "bytes";
}

std::vector<HloShapeOnlyOp> ListShapeOnlyOps(const Dataflow& flow) {
  std::vector<HloShapeOnlyOp> ops;
  std::map<std::pair<std::string, std::string_view>, size_t> positions;
  std::set<int> seen;
  ForEachNode(flow.main, [&](const FlowNode& node) {
    if (!LacksValues(node)) return;
    // Several kernels may each have a copy of one op.
    if (!node.outputs.empty() && !seen.insert(node.outputs[0]).second) return;
    const std::string name = ShapeOnlyName(flow, node);
    const std::string_view cost = BasisOfCost(node);
    const auto [position, is_new] = positions.try_emplace({name, cost}, ops.size());
    if (is_new) ops.push_back({name, std::string(cost), 0, node.hlo->line});
    ++ops[position->second].count;
  });
  return ops;
}

// Keeps the largest few of a kind.
class LargestWarnings {
 public:
  void Add(int64_t bytes, std::string text) { texts_.emplace(bytes, std::move(text)); }

  void AppendTo(std::vector<std::string>& warnings, std::string_view singular) const {
    size_t count = 0;
    for (const auto& [bytes, text] : texts_) {
      ++count;
      if (count <= kMostFlagged) warnings.push_back(Cat("large ", singular, ": ", text));
    }
    if (count > kMostFlagged)
      warnings.push_back(Cat("and ", Counted(static_cast<int64_t>(count - kMostFlagged),
                                             Cat("more large ", singular))));
  }

 private:
  std::multimap<int64_t, std::string, std::greater<>> texts_;
};

// Fully sharded training gathers each weight as a product needs it. A weight comes from the
// arguments, with no product or lookup on the way.
bool IsWeightGather(const Dataflow& flow, const ValueGraph& graph, const FlowNode& gather) {
  const auto computes = [](const FlowNode& op) {
    return op.primitive.is_heavy || op.opcode == "gather";
  };
  const auto is_weight = [&](int operand) {
    const std::vector<int> sources =
        graph.Upstream(operand, [&](const FlowNode& op) { return !computes(op); });
    const auto is_computed = [&](int value) {
      return graph.maker(value) != nullptr && computes(*graph.maker(value));
    };
    const auto is_argument = [&](int value) {
      return value != Dataflow::kPosition && flow.values[value].origin->opcode == "parameter";
    };
    return std::ranges::any_of(sources, is_argument) && std::ranges::none_of(sources, is_computed);
  };
  // A slice on the way would show that more was gathered than the product needs.
  const auto keeps_whole = [](const FlowNode& op) {
    return IsRelayout(op) || IsElementByElement(op) || op.primitive.is_free;
  };
  const auto is_used_whole = [&](int result) {
    for (const int value : graph.Downstream(result, keeps_whole)) {
      if (std::ranges::any_of(graph.users(value),
                              [&](const FlowNode* user) { return computes(*user); }))
        return true;
    }
    return false;
  };
  return std::ranges::all_of(gather.inputs, is_weight) &&
         std::ranges::any_of(gather.outputs, is_used_whole);
}

void FlagLargeArrays(const Dataflow& flow, int64_t large_bytes,
                     std::vector<std::string>& warnings) {
  LargestWarnings gathers;
  LargestWarnings replicated;
  std::optional<ValueGraph> graph;
  const int devices = flow.devices.count();
  const auto check_replicated = [&](int value, std::string_view role) {
    const FlowValue& array = flow.values[value];
    if (devices == 1 || DenseBytes(array) < large_bytes) return;
    replicated.Add(DenseBytes(array),
                   Cat("all ", devices, " devices hold the same ", FormatBytes(DenseBytes(array)),
                       ", ", TypeOf(array), ", in ", role, PlaceOf(flow, *array.origin)));
  };
  for (const int parameter : flow.parameters) {
    const std::string_view sharding = flow.values[parameter].origin->Find("sharding").value_or("");
    const bool is_replicated =
        sharding.starts_with("{replicated") ||
        (sharding.starts_with("{mesh[") && sharding.ends_with(", replicated}"));
    if (is_replicated && flow.devices.partitions > 1) check_replicated(parameter, "the argument ");
  }
  ForEachNode(flow.main, [&](const FlowNode& node) {
    if (node.kind != Kind::kCollective ||
        (node.opcode != "all-gather" && node.opcode != "all-reduce"))
      return;
    const size_t members = node.exchange->groups[0].size();
    const int64_t bytes = BytesOf(flow, node);
    if (node.opcode == "all-gather" && bytes >= large_bytes) {
      if (!graph) graph.emplace(flow);
      if (IsWeightGather(flow, *graph, node)) return;
      gathers.Add(bytes, Cat(PlaceOf(flow, *node.hlo), " builds ", FormatBytes(bytes), " from ",
                             members, " devices"));
    }
    if (node.exchange->groups.size() > 1) return;
    for (const int output : node.outputs) check_replicated(output, "the result of ");
  });
  gathers.AppendTo(warnings, "all-gather");
  replicated.AppendTo(warnings, "replicated array");
}

}  // namespace

std::pair<int64_t, Duration> MeanOfTally(const Dataflow& flow, const FlowNode& exchange,
                                         const Tally& tally) {
  const int64_t callers = exchange.kind == Kind::kCollective
                              ? flow.devices.count()
                              : std::ssize(exchange.exchange->groups);
  const auto mean = [&](absl::int128 sum) {
    return static_cast<int64_t>(
        std::min<absl::int128>((sum + callers - 1) / std::max<int64_t>(callers, 1), kSaturated));
  };
  return {mean(tally.count), Duration(mean(tally.picoseconds))};
}

HloCollective DescribeExchange(const Dataflow& flow, const FlowNode& node, const Tally& tally) {
  size_t group_size = 0;
  for (const std::vector<int>& group : node.exchange->groups)
    group_size = std::max(group_size, group.size());
  const auto [calls, time] = MeanOfTally(flow, node, tally);
  return {.name = std::string(node.hlo->name),
          .op = std::string(node.opcode),
          .bytes = BytesOf(flow, node),
          .group_size = static_cast<int>(group_size),
          .calls = calls,
          .time = time,
          .line = node.hlo->line,
          .source = flow.module->SourceOf(*node.hlo)};
}

void AddFindings(const Dataflow& flow, const std::vector<const FlowNode*>& tallied,
                 const std::vector<Tally>& tallies, LinkSurvey& survey, const HloOptions& options,
                 HloResult& result) {
  for (size_t i = 0; i < tallied.size(); ++i) {
    const FlowNode& node = *tallied[i];
    if (tallies[i].count == 0 || node.kind == Kind::kReceive || node.is_op_or_fusion()) continue;
    if (node.kind != Kind::kBranch) {
      result.collectives.push_back(DescribeExchange(flow, node, tallies[i]));
      result.collectives.back().alone = survey.Of(node);
      continue;
    }
    result.warnings.push_back(
        Cat(PlaceOf(flow, *node.hlo),
            " has no value to decide by, so it took its costliest branch, number ",
            CostliestBranch(flow, node), ". \"branches\" or --branch picks one."));
  }
  result.shape_only_ops = ListShapeOnlyOps(flow);

  FlagLargeArrays(flow, options.large_bytes, result.warnings);
}

}  // namespace podsim
