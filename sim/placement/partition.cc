#include "podsim/sim/placement/partition.h"

#include <algorithm>
#include <tuple>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/placement/passes/op_traits.h"
#include "podsim/sim/placement/passes/place_checked.h"

namespace podsim {

namespace {

// The one that the topology names; or else the job `localhost`, as in TensorFlow; or else the
// first.
const std::string& LocalHost(const Topology& topology) {
  if (!topology.spec().local_host.empty()) return topology.spec().local_host;
  for (const Topology::Host& host : topology.hosts()) {
    if (host.name.starts_with("/job:localhost/")) return host.name;
  }
  return topology.hosts()[0].name;
}

void DescribeHosts(const Graph& graph, const Topology& topology, Partition& partition) {
  // By host and tensor: the device that makes the tensor.
  using TensorsByHost = std::map<std::string, std::map<std::string, int>>;
  TensorsByHost host_inputs;
  TensorsByHost host_results;
  const auto add = [&](const std::string& host, bool is_result, const std::string& tensor) {
    const int producer = *graph.Find(SplitInput(tensor).first);
    TensorsByHost& tensors = is_result ? host_results : host_inputs;
    tensors[host][tensor] = partition.placement.devices[producer];
  };
  const std::vector<std::string>& results = graph.extras.results;
  for (int node = 0; node < graph.size(); ++node) {
    const std::string& host =
        topology.hosts()[topology.host_of(partition.placement.devices[node])].name;
    const bool is_input = graph.op(node) == "Placeholder" || graph.op(node) == "_Arg" ||
                          graph.attr(node, "_is_argument") != nullptr;
    const bool is_result = graph.op(node) == "_Retval" ||
                           std::count(results.begin(), results.end(), graph.name(node)) > 0;
    if (is_input || is_result) add(host, is_result, Cat(graph.name(node), ":0"));
  }
  for (const PartitionTransfer& transfer : partition.transfers) {
    if (transfer.tensor.starts_with('^')) continue;
    add(transfer.from, /*is_result=*/true, transfer.tensor);
    add(transfer.to, /*is_result=*/false, transfer.tensor);
  }
  for (const auto& [name, nodes] : partition.parts) {
    HostInterface& host = partition.hosts[name];
    host.is_local = name == LocalHost(topology);
    for (const auto& [tensor, device] : host_inputs[name])
      host.inputs.push_back({tensor, topology.full_name(device)});
    for (const auto& [tensor, device] : host_results[name])
      host.results.push_back({tensor, topology.full_name(device)});
  }
}

// A Switch or an Exit goes to its data, and an Enter or a NextIteration to its first user.
void MoveControlFlow(const CheckedGraph& checked, Placement& placement) {
  const Graph& graph = checked.graph();
  const std::vector<int> placed = placement.devices;
  std::vector<int>& devices = placement.devices;
  std::vector<bool> has_user(graph.size());
  for (const int node : checked.order()) {
    for (const Graph::Input input : graph.inputs(node)) {
      const int producer = checked.producer(input);
      const std::string_view op = graph.op(producer);
      const bool follows_user = op == "Enter" || op.ends_with("NextIteration");
      if (input.output == Graph::kControl || !follows_user || has_user[producer]) continue;
      has_user[producer] = true;
      devices[producer] = placed[node];
    }
  }
  bool has_warned = false;
  for (const int node : checked.order()) {
    const std::string_view op = graph.op(node);
    const bool follows_data = IsSwitchOp(op) || op == "Exit" || op == "RefExit";
    if (!follows_data || graph.inputs(node).empty()) continue;
    const int source = checked.producer(graph.inputs(node)[0]);
    devices[node] = devices[source];
    const bool has_source_moved = devices[source] != placed[source];
    if (!IsSwitchOp(op) || !has_source_moved || has_warned) continue;
    has_warned = true;
    placement.warnings.push_back(
        Cat(Quoted(graph.name(node)), " follows ", Quoted(graph.name(source)),
            ", which has moved. TensorFlow may leave it where that was first placed."));
  }
}

}  // namespace

absl::StatusOr<Partition> PartitionGraph(const Graph& graph, const Topology& topology,
                                         const PlaceOptions& options, PartitionBy by) {
  PODSIM_ASSIGN_OR_RETURN(const CheckedGraph checked,
                          CheckedGraph::Check(graph, topology.spec().ops));
  Partition partition;
  PODSIM_ASSIGN_OR_RETURN(partition.placement, PlaceChecked(checked, topology, options));
  MoveControlFlow(checked, partition.placement);
  const std::vector<int>& devices = partition.placement.devices;

  PODSIM_CHECK(std::ssize(devices) == graph.size());
  const bool by_host = by == PartitionBy::kHost;
  const auto part_of = [&](int node) {
    return by_host ? topology.host_of(devices[node]) : devices[node];
  };
  const auto name_of = [&](int part) -> const std::string& {
    return by_host ? topology.hosts()[part].name : topology.full_name(part);
  };
  // The producer, its output and the receiving part.
  std::vector<std::array<int, 3>> crossings;
  for (int node = 0; node < graph.size(); ++node) {
    const int part = part_of(node);
    partition.parts[name_of(part)].emplace_back(graph.name(node));
    for (const Graph::Input input : graph.inputs(node)) {
      const int producer = checked.producer(input);
      if (part_of(producer) != part) crossings.push_back({producer, input.output, part});
    }
  }
  for (auto& [part, names] : partition.parts) std::sort(names.begin(), names.end());
  std::sort(crossings.begin(), crossings.end());
  crossings.erase(std::unique(crossings.begin(), crossings.end()), crossings.end());
  for (const auto& [producer, output, part] : crossings) {
    const std::string_view name = graph.name(producer);
    partition.transfers.push_back(
        {output == Graph::kControl ? Cat("^", name) : Cat(name, ":", output),
         name_of(part_of(producer)), name_of(part)});
  }
  std::sort(partition.transfers.begin(), partition.transfers.end(),
            [](const PartitionTransfer& a, const PartitionTransfer& b) {
              return std::tie(a.tensor, a.to) < std::tie(b.tensor, b.to);
            });
  if (by_host) DescribeHosts(graph, topology, partition);
  return partition;
}

}  // namespace podsim
