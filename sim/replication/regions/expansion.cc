#include "podsim/sim/replication/regions/expansion.h"

#include "absl/status/status.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/replication/internal/tpu_clusters.h"
#include "podsim/sim/replication/internal/tpu_partitions.h"
#include "podsim/sim/replication/regions/tpu_expansion.h"

namespace podsim {
namespace {

// A region that is not for TPUs becomes a copy of its body for each replica. Nodes that are the
// same in all replicas are hoisted: they are written once, before the others.
void ExpandPlain(const Region& region, bool ignores_devices, ExpansionBuilder& builder) {
  const NodeDef own = region.node();
  const std::vector<bool> is_hoisted = region.Invariants(/*as_tensorflow=*/false);
  const auto rename = [&](const std::string& input, int replica) -> std::string {
    const auto [kind, position] = region.SourceOf(input);
    switch (kind) {
      case Region::Source::Kind::kOuter:
        return input;
      case Region::Source::Kind::kArg: {
        const std::string& tensor = region.ArgOf(position, replica);
        return input.starts_with('^') ? Renamed(input, SplitInput(tensor).first) : tensor;
      }
      case Region::Source::Kind::kBody:
        break;
    }
    const std::string& name = region.body()[position].name;
    return Renamed(input, is_hoisted[position] ? Cat(region.name(), "/", name) : builder.Own(name));
  };
  const auto copy_node = [&](int position, int replica) {
    NodeDef node =
        builder.Copy(position, [&](const std::string& input) { return rename(input, replica); });
    node.name = rename(region.body()[position].name, replica);
    node.device = ignores_devices ? DeviceRef() : region.DeviceOf(node, replica);
    node.inputs.insert(node.inputs.end(), own.inputs.begin(), own.inputs.end());
    if (region.IsStateful(position)) builder.KeepInOrder(node);
    builder.Add(std::move(node));
  };
  for (const int position : region.order()) {
    if (is_hoisted[position]) copy_node(position, /*replica=*/0);
  }
  for (int replica = 0; replica < region.replicas(); ++replica) {
    builder.BeginReplica(replica);
    for (const int position : region.order()) {
      if (!is_hoisted[position]) copy_node(position, replica);
    }
    for (int output = 0; output < std::ssize(region.def().outputs); ++output) {
      const std::string tensor = rename(region.def().outputs[output], replica);
      builder.AddOutput(
          output, {.op = "Identity", .inputs = {tensor}, .attrs = {{"_follows_input", {true}}}});
    }
  }
}

// Points the inputs that came from a region, or from a partition op that was dropped, at the nodes
// that took its place.
absl::Status RenameInputs(const Graph& graph, const Expansion& expansion, bool drops_partitions,
                          NodeDef& node) {
  for (std::string& input : node.inputs) {
    const auto [name, output] = SplitInput(input);
    const std::optional<int> producer = graph.Find(name);
    if (!producer) continue;
    const bool was_dropped = drops_partitions && IsTpuPartitionOp(graph.op(*producer));
    const bool is_region_output = output != Graph::kControl && graph.op(*producer) == "Replicate";
    if (!was_dropped && !is_region_output) continue;
    const auto found = expansion.renamed.find({std::string(name), output});
    if (found == expansion.renamed.end() && was_dropped) {
      return Refuse(Reason::kInvalidGraph, Quoted(node.name), " takes ", Quoted(input),
                    ", which is no piece of a TPU region's result");
    }
    if (found == expansion.renamed.end()) {
      const ReplicatedRegion& region = *graph.region(*producer);
      if (output < region.replicas * std::ssize(region.outputs)) {
        return Refuse(Reason::kInvalidGraph, Quoted(node.name), " takes ", Quoted(input),
                      ", which only its TPUPartitionedOutput may take");
      }
      return Refuse(Reason::kInvalidGraph, Quoted(node.name), " takes output ", output,
                    " of the region ", Quoted(name), ", which has ",
                    Counted(region.replicas * std::ssize(region.outputs), "output"));
    }
    input = found->second;
  }
  return absl::OkStatus();
}

// Only the step tpu_rewrite takes partitioned tensors.
absl::Status CheckPartitions(const Graph& written, const ExpandOptions& options) {
  for (int node = 0; node < written.size(); ++node) {
    const std::string_view op = written.op(node);
    if (!op.starts_with("TPUPartitioned") || (IsTpuPartitionOp(op) && !options.chosen.empty()))
      continue;
    return Refuse(Reason::kUnsupported, Quoted(written.name(node)), " is a ", op,
                  ", which podsim cannot place or run");
  }
  return absl::OkStatus();
}

}  // namespace

std::string Renamed(const std::string& input, std::string_view name) {
  const int output = SplitInput(input).second;
  return Cat(output == Graph::kControl ? "^" : "", name, output > 0 ? Cat(":", output) : "");
}

void ExpansionBuilder::BeginReplica(int number, std::vector<int> cores) {
  if (!last_in_order_.empty()) ends_.push_back(last_in_order_);
  last_in_order_.clear();
  PODSIM_CHECK(number >= 0 && number < region_.replicas());
  number_ = number;
  is_in_replica_ = true;
  expansion_.replicas.push_back(
      {std::string(region_.name()), number, region_.replicas(), std::move(cores)});
}

NodeDef ExpansionBuilder::Copy(int position,
                               const std::function<std::string(const std::string&)>& rename) const {
  NodeDef node = region_.body()[position];
  node.name = Own(node.name);
  for (std::string& input : node.inputs) input = rename(input);
  for (std::string& other : node.colocate_with) other = SplitInput(rename(other)).first;
  return node;
}

void ExpansionBuilder::Add(NodeDef node, bool is_on_cores, std::optional<int> core) {
  nodes_.push_back(std::move(node));
  expansion_.origins.push_back(
      {is_in_replica_ ? static_cast<int>(expansion_.replicas.size()) - 1 : Expansion::kOutside,
       is_on_cores, core});
  PODSIM_CHECK(nodes_.size() == expansion_.origins.size());
}

void ExpansionBuilder::KeepInOrder(NodeDef& node) {
  // A node in a branch or a loop may never run, and then what follows it would not either.
  if (region_.HasSwitch()) return;
  if (!last_in_order_.empty()) node.inputs.push_back(last_in_order_);
  last_in_order_ = Cat("^", node.name);
}

void ExpansionBuilder::AddOutput(int output, NodeDef node) {
  PODSIM_CHECK(is_in_replica_);
  node.name = Own(Cat("_output_", output));
  if (!last_in_order_.empty()) node.inputs.push_back(last_in_order_);
  expansion_.renamed[{std::string(region_.name()), (output * region_.replicas()) + number_}] =
      node.name;
  for (const auto& [alias, aliased] : region_.def().aliases) {
    if (aliased == output) expansion_.renamed[{alias, number_}] = node.name;
  }
  ends_.push_back(Cat("^", node.name));
  Add(std::move(node));
}

void ExpansionBuilder::Finish() {
  if (!last_in_order_.empty()) ends_.push_back(last_in_order_);
  is_in_replica_ = false;
  const std::vector<std::string> controls = region_.node().inputs;
  ends_.insert(ends_.end(), controls.begin(), controls.end());
  Add({.name = std::string(region_.name()), .op = "NoOp", .inputs = ends_});
}

absl::StatusOr<Expansion> Expand(const Graph& written, const Topology& topology,
                                 const ExpandOptions& options) {
  PODSIM_RETURN_IF_ERROR(CheckPartitions(written, options));
  PODSIM_ASSIGN_OR_RETURN(const Graph graph, ClusterTpuNodes(written));
  const bool drops_partitions = options.form == ExpandOptions::Form::kToPlace;
  Expansion expansion{.graph = graph.WithoutNodes()};
  std::vector<NodeDef> nodes;
  for (int node = 0; node < graph.size(); ++node) {
    if (drops_partitions && IsTpuPartitionOp(graph.op(node))) continue;
    if (graph.op(node) != "Replicate") {
      nodes.push_back(graph.Def(node));
      expansion.origins.emplace_back();
      continue;
    }
    PODSIM_ASSIGN_OR_RETURN(const Region region, Region::Check(graph, node, topology));
    ExpansionBuilder builder(region, expansion, nodes);
    const bool only_checks = options.form == ExpandOptions::Form::kToCheck;
    if (!only_checks && (region.IsForTpu() || region.name() == options.chosen)) {
      PODSIM_RETURN_IF_ERROR(ExpandForTpu(region, topology, options, builder, expansion));
    } else {
      ExpandPlain(region, only_checks, builder);
    }
    builder.Finish();
    if (std::ssize(nodes) > limits::kNodes)
      return Refuse(Reason::kLimitExceeded,
                    "with its replicas, the graph has more nodes than the limit of ",
                    limits::kNodes);
  }
  for (NodeDef& node : nodes) {
    PODSIM_RETURN_IF_ERROR(RenameInputs(graph, expansion, drops_partitions, node));
    // An output or a split stays where its tensor was made.
    if (!node.attrs.empty() && node.attrs.back().first == "_follows_input") {
      node.attrs.pop_back();
      if (const std::optional<int> producer =
              expansion.graph.Find(SplitInput(node.inputs[0]).first))
        node.device = expansion.graph.device(*producer);
    }
    expansion.graph.Add(std::move(node));
  }
  return expansion;
}

}  // namespace podsim
