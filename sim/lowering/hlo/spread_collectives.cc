// A channel does not tell which collective a fusion repeats, since JAX gives every collective of a
// shard_map the same one. So a repetition must be the same op on the same groups and types, and
// must read what the start read or wrote.
#include "podsim/sim/lowering/hlo/spread_collectives.h"

#include <algorithm>

namespace podsim {
namespace {

bool HasMarker(const FlowNode& fusion, std::string_view marker) {
  return std::ranges::any_of(OpsOf(fusion),
                             [&](const FlowNode& op) { return op.hlo->target() == marker; });
}

bool AreOneCollective(const Dataflow& flow, const FlowNode& one, const FlowNode& other) {
  const auto have_one_shape = [&](int a, int b) {
    return flow.type(a).dimensions == flow.type(b).dimensions;
  };
  return one.opcode == other.opcode && one.exchange->channel == other.exchange->channel &&
         one.exchange->groups == other.exchange->groups &&
         std::ranges::equal(one.outputs, other.outputs, have_one_shape);
}

}  // namespace

void SpreadCollectives::Join(FlowNode& fusion, std::string_view computation, Dataflow& flow) {
  for (FlowNode& node : fusion.regions[0].nodes) {
    if (node.kind != FlowNode::Kind::kCollective) continue;
    if (HasMarker(fusion, "AsyncCollectiveStart")) {
      node.handle = flow.NewHandle();
      Started& started =
          open_.emplace_back(Started{node, {node.inputs.begin(), node.inputs.end()}});
      started.values.insert(fusion.outputs.begin(), fusion.outputs.end());
      continue;
    }
    const auto is_alike = [&](const Started& started) {
      return AreOneCollective(flow, started.collective, node);
    };
    const auto is_continued = [&](const Started& started) {
      return is_alike(started) && std::ranges::any_of(node.inputs, [&](int input) {
               return started.values.contains(input);
             });
    };
    const bool is_done = HasMarker(fusion, "AsyncCollectiveDone");
    const bool is_surely_spread = is_done || computation.starts_with("async_collective_fusion");
    auto started = std::ranges::find_if(open_, is_continued);
    if (started == open_.end() && is_surely_spread) started = std::ranges::find_if(open_, is_alike);
    if (started == open_.end()) continue;

    node.primitive.is_free = true;
    if (is_done) {
      node.kind = FlowNode::Kind::kWait;
      node.handle = started->collective.handle;
      open_.erase(started);
    } else {
      node.kind = FlowNode::Kind::kOp;
      started->values.insert(fusion.outputs.begin(), fusion.outputs.end());
    }
  }
}

}  // namespace podsim
