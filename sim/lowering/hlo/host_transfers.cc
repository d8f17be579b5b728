#include "podsim/sim/lowering/hlo/host_transfers.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/kernel_costs.h"
#include "podsim/sim/lowering/hlo/node_reader.h"
#include "podsim/sim/lowering/hlo/op_kinds.h"

namespace podsim {
namespace {

std::string FrontendAttribute(const FlowNode& node, std::string_view key) {
  return Unquoted(TextAfter(node.hlo->Find("frontend_attributes").value_or(""), key).value_or(""));
}

std::optional<HostTransfer> HostTransferOf(const Dataflow& flow, const FlowNode& kernel) {
  if (kernel.given_cost || kernel.runs_on_host || kernel.primitive.is_free || kernel.exchange)
    return std::nullopt;
  if (kernel.hlo->Find("is_host_transfer") == "true") {
    const bool is_send = kernel.opcode == "send";
    const std::vector<int>& arrays = is_send ? kernel.inputs : kernel.outputs;
    if (arrays.empty()) return std::nullopt;
    return HostTransfer{DenseBytes(flow.values[arrays[0]]), is_send};
  }
  const auto is_on_host = [&](int value) {
    return flow.type(value).memory_space == kHostMemorySpace;
  };
  if (std::ranges::none_of(kernel.inputs, is_on_host) &&
      std::ranges::none_of(kernel.outputs, is_on_host))
    return std::nullopt;
  const KernelTraffic traffic = TrafficOf(flow, kernel, is_on_host);
  // From the host's memory to the same is the host's own work.
  if (traffic.read > 0 && traffic.written > 0) return std::nullopt;
  return HostTransfer{traffic.read + traffic.written, traffic.written > 0};
}

// The positions that have the same place in their slices. Empty unless the run has several slices
// of one size.
DeviceGroups GroupsAcrossSlices(const Topology& topology, const std::vector<int>& devices) {
  std::map<int, std::vector<int>> slices;
  for (int position = 0; position < std::ssize(devices); ++position)
    slices[topology.device(devices[position]).slice].push_back(position);
  if (slices.size() < 2) return {};
  DeviceGroups groups(slices.begin()->second.size());
  for (const auto& [slice, positions] : slices) {
    if (positions.size() != groups.size()) return {};
    for (size_t place = 0; place < groups.size(); ++place)
      groups[place].push_back(positions[place]);
  }
  return groups;
}

std::optional<Exchange> ExchangeBetweenSlices(const Dataflow& flow, const FlowNode& send,
                                              const DeviceGroups& groups) {
  const std::string type = FrontendAttribute(send, "_xla_megascale_transfer_type");
  if (groups.empty() || send.inputs.empty()) return std::nullopt;
  Exchange exchange{.groups = groups, .bytes = DenseBytes(flow.values[send.inputs[0]])};
  const int64_t slices = std::ssize(groups[0]);
  if (type == "ALL_REDUCE") {
    exchange.spec.op = CollectiveOp::kAllReduce;
  } else if (type == "REDUCE_SCATTER") {
    exchange.spec.op = CollectiveOp::kReduceScatter;
  } else if (type == "ALL_TO_ALL") {
    exchange.spec.op = CollectiveOp::kAllToAll;
  } else if (type == "ALL_GATHER") {
    exchange.spec.op = CollectiveOp::kAllGather;
    exchange.bytes = SaturatingMultiply(*exchange.bytes, slices);
  } else if (type == "ONE_TO_ONE") {
    // Each slice sends to the next, as in a ring or a pipeline.
    exchange.spec.op = CollectiveOp::kCollectivePermute;
    exchange.groups.clear();
    for (const std::vector<int>& group : groups) {
      for (int64_t i = 0; i < slices; ++i)
        exchange.groups.push_back({group[i], group[(i + 1) % slices]});
    }
  } else {
    return std::nullopt;
  }
  return exchange;
}

std::string_view OpcodeOfExchange(CollectiveOp op) {
  if (op == CollectiveOp::kAllReduce) return "all-reduce";
  if (op == CollectiveOp::kReduceScatter) return "reduce-scatter";
  if (op == CollectiveOp::kAllGather) return "all-gather";
  return op == CollectiveOp::kAllToAll ? "all-to-all" : "collective-permute";
}

// A TPU's compiler writes a collective between slices as a send to the host and a recv from it,
// which share the name of a rendezvous. The send becomes the collective, and the recv's done waits
// for it.
void JoinSlices(Dataflow& flow, FlowRegion& region, const DeviceGroups& groups) {
  struct Rendezvous {
    FlowNode* send = nullptr;
    FlowNode* receive = nullptr;
  };
  std::map<std::string, Rendezvous> open;
  // By the array that each recv writes.
  std::map<int, std::string> names;
  for (FlowNode& node : region.nodes) {
    if (node.kind == FlowNode::Kind::kOp && !node.given_cost && !node.outputs.empty() &&
        IsOneOf(node, {"send", "recv"})) {
      const std::string name = FrontendAttribute(node, "_xla_host_transfer_rendezvous");
      if (node.opcode == "send") {
        open[name].send = &node;
      } else {
        open[name].receive = &node;
        names[node.outputs[0]] = name;
      }
    }
    if (node.kind != FlowNode::Kind::kWait || node.inputs.empty() ||
        !names.contains(node.inputs[0]))
      continue;
    const auto [send, receive] = std::exchange(open[names[node.inputs[0]]], {});
    if (send == nullptr || receive == nullptr) continue;
    std::optional<Exchange> exchange = ExchangeBetweenSlices(flow, *send, groups);
    if (!exchange) continue;
    exchange->channel = static_cast<int>(NodeReader(flow, *send).Integer("channel_id", 0));
    *send = {.kind = FlowNode::Kind::kCollective,
             .hlo = send->hlo,
             .opcode = OpcodeOfExchange(exchange->spec.op),
             .inputs = {send->inputs[0]},
             .exchange = std::make_shared<Exchange>(*std::move(exchange)),
             .handle = node.handle};
    receive->primitive = {.is_free = true};
    node.inputs.push_back(send->inputs[0]);
  }
}

}  // namespace

void RouteHostTransfers(Dataflow& flow, const Topology& topology, const std::vector<int>& devices) {
  const DeviceGroups groups = GroupsAcrossSlices(topology, devices);
  const bool have_hosts = std::ranges::all_of(
      devices, [&](int device) { return topology.HostCpuOf(device).value_or(device) != device; });
  ForEachRegion(flow.main, [&](FlowRegion& region) {
    JoinSlices(flow, region, groups);
    for (FlowNode& node : region.nodes) {
      if (have_hosts && node.is_op_or_fusion()) node.host_transfer = HostTransferOf(flow, node);
    }
  });
}

}  // namespace podsim
