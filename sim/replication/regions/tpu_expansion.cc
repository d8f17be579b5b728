// The TPU rewrite chooses a region's TPUs, plans how its work and data are spread over them, and
// then writes the nodes, which is this file's part. One node compiles the region. Each replica then
// gets one of two forms:
//
//   to place:  args -> XlaSplitND -> a TPUExecute for each core -> XlaConcatND -> outputs
//              with the host's nodes between an _XlaRecvAtHost and an _XlaSendFromHost
//   to run:    args -> XlaSharding -> a copy of the body -> XlaSharding -> outputs
#include "podsim/sim/replication/regions/tpu_expansion.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/replication/internal/tpu_partitions.h"
#include "podsim/sim/replication/internal/tpu_region_cores.h"
#include "podsim/sim/replication/internal/tpu_region_plan.h"
#include "podsim/sim/tpu/assign_cores.h"

namespace podsim {
namespace {

using SourceKind = Region::Source::Kind;

Attrs AttrsFor(const RegionSharding& sharding) {
  return {{"sharding", {sharding.text}}, {"_is_named", {sharding.is_named}}};
}

std::string CompileNodeOf(const Region& region) { return Cat(region.name(), "/compile"); }

// Declares the rewrite's ops as opaque functions, which take and give anything.
void DeclareTpuOps(ExpandOptions::Form form, Graph& graph) {
  const auto declare = [&](const char* op) {
    if (graph.FindFunction(op) == nullptr)
      graph.AddFunction({.signature = {.name = op}, .is_opaque = true});
  };
  declare("_TPUCompileMlir");
  if (form != ExpandOptions::Form::kToPlace) return;
  for (const char* op :
       {"TPUExecute", "XlaSplitND", "XlaConcatND", "_XlaRecvAtHost", "_XlaSendFromHost"})
    declare(op);
}

// Writes the nodes of one replica.
class TpuReplicaWriter {
 public:
  TpuReplicaWriter(const Region& region, const Topology& topology, const CoreAssignment& assignment,
                   const TpuRegionPlan& plan, int replica, ExpansionBuilder& builder,
                   Expansion& expansion)
      : region_(region),
        topology_(topology),
        assignment_(assignment),
        plan_(plan),
        replica_(replica),
        builder_(builder),
        expansion_(expansion),
        compile_(CompileNodeOf(region)) {}

  void WriteToRun() {
    const std::string after_compile = Cat("^", compile_);
    for (int arg = 0; arg < std::ssize(plan_.args); ++arg) {
      builder_.Add({.name = builder_.Own(region_.def().args[arg].name),
                    .op = "XlaSharding",
                    .inputs = {region_.ArgOf(arg, replica_), after_compile},
                    .attrs = AttrsFor(plan_.args[arg].sharding)},
                   /*is_on_cores=*/true);
    }
    const auto rename = [&](const std::string& input) { return Rename(input); };
    const auto is_outer = [&](const std::string& input) { return IsOuter(input); };
    for (const int position : region_.order()) {
      NodeDef node = builder_.Copy(position, rename);
      const std::optional<int> core = RequestedCore(node);
      const std::optional<int64_t>& host = plan_.host_of[position];
      // Any other node follows the compilation through its inputs.
      const bool takes_only_outer = std::ranges::all_of(region_.body()[position].inputs, is_outer);
      if (takes_only_outer) node.inputs.push_back(after_compile);
      node.device = host ? HostName(*host) : std::string();
      node.colocate_with.clear();
      if (region_.IsStateful(position)) builder_.KeepInOrder(node);
      builder_.Add(std::move(node), /*is_on_cores=*/!host, core);
    }
    for (int output = 0; output < std::ssize(plan_.outputs); ++output) {
      const std::string result = builder_.Own(Cat("_result_", output));
      builder_.Add({.name = result,
                    .op = "XlaSharding",
                    .inputs = {Rename(region_.def().outputs[output])},
                    .attrs = AttrsFor(plan_.outputs[output].sharding)},
                   /*is_on_cores=*/true);
      builder_.AddOutput(output,
                         {.op = "Identity", .inputs = {result}, .device = DeviceOfOutput(output)});
    }
  }

  void WriteToPlace() {
    std::vector<NodeDef> executes;
    for (int core = 0; core < plan_.cores; ++core) {
      executes.push_back({.name = builder_.Own(Cat("execute_", core)),
                          .op = "TPUExecute",
                          .device = CoreName(core)});
    }
    AddArgs(executes);
    const std::set<std::string> captured = CapturedInputs();
    const auto is_data = [](const std::string& input) { return !input.starts_with('^'); };
    for (int core = 0; core < plan_.cores; ++core) {
      std::vector<std::string>& inputs = executes[core].inputs;
      inputs.insert(inputs.end(), captured.begin(), captured.end());
      // The compilation gives its status, and then a program for each core.
      inputs.push_back(Cat(compile_, ":", core + 1));
      std::stable_partition(inputs.begin(), inputs.end(), is_data);
      builder_.Add(executes[core]);
    }
    AddHostNodes();
    AddResults(executes);
    for (const NodeDef& execute : executes) builder_.EndWith(execute.name);
  }

 private:
  const std::string& CoreName(int core) const {
    return topology_.full_name(assignment_.devices[replica_][core]);
  }
  const std::string& HostName(int64_t core) const {
    return topology_.full_name(assignment_.hosts[replica_][core]);
  }
  // Tiles are joined on the host.
  const std::string& DeviceOfOutput(int output) const {
    const CoreSharding& sharding = plan_.outputs[output];
    return sharding.is_tiled() ? HostName(0) : CoreName(sharding.holders[0]);
  }
  bool IsOuter(const std::string& input) const {
    return region_.SourceOf(input).kind == SourceKind::kOuter;
  }
  bool IsOnHost(const std::string& input) const {
    const Region::Source source = region_.SourceOf(input);
    return source.kind == SourceKind::kBody && plan_.host_of[source.position];
  }
  std::string Rename(const std::string& input) const {
    if (IsOuter(input)) return input;
    return Renamed(input, builder_.Own(SplitInput(input).first));
  }

  // What the compiled nodes take from outside the region, other than as args.
  std::set<std::string> CapturedInputs() const {
    std::set<std::string> captured;
    for (size_t position = 0; position < plan_.host_of.size(); ++position) {
      if (plan_.host_of[position]) continue;
      for (const std::string& input : region_.body()[position].inputs) {
        if (IsOuter(input)) captured.insert(input);
      }
    }
    return captured;
  }

  // The host's nodes exchange tensors with the running program, and have no edges to it.
  void AddHostNodes() {
    NodeDef receive{.name = builder_.Own("_recv_at_host"),
                    .op = "_XlaRecvAtHost",
                    .inputs = {compile_},
                    .device = HostName(0)};
    NodeDef send{
        .name = builder_.Own("_send_from_host"), .op = "_XlaSendFromHost", .device = HostName(0)};
    // By the program's tensor: the output of `receive` that gives it.
    std::map<std::string, size_t> received;
    const auto rename_on_host = [&](const std::string& input) -> std::string {
      if (IsOuter(input) || IsOnHost(input)) return Rename(input);
      if (input.starts_with('^')) return Cat("^", receive.name);
      const Region::Source source = region_.SourceOf(input);
      if (source.kind == SourceKind::kArg) return region_.ArgOf(source.position, replica_);
      received.try_emplace(input, received.size());
      return Cat(receive.name, ":", received[input]);
    };
    const auto send_to_program = [&](const std::vector<std::string>& inputs) {
      for (const std::string& input : inputs) {
        if (IsOnHost(input) && !input.starts_with('^')) send.inputs.push_back(Rename(input));
      }
    };
    bool has_host_nodes = false;
    for (const int position : region_.order()) {
      const std::optional<int64_t>& host = plan_.host_of[position];
      if (!host) {
        send_to_program(region_.body()[position].inputs);
        continue;
      }
      has_host_nodes = true;
      NodeDef node = builder_.Copy(position, rename_on_host);
      node.device = HostName(*host);
      builder_.Add(std::move(node));
    }
    send_to_program(region_.def().outputs);
    if (has_host_nodes) builder_.Add(std::move(receive));
    if (!send.inputs.empty()) builder_.Add(std::move(send));
  }

  void AddArgs(std::vector<NodeDef>& executes) {
    for (int arg = 0; arg < std::ssize(plan_.args); ++arg) {
      const CoreSharding& sharding = plan_.args[arg];
      const std::string& input = region_.ArgOf(arg, replica_);
      if (const auto pieces = PiecesOfPartitionedInput(region_.graph(), input, plan_.cores)) {
        for (int core = 0; core < plan_.cores; ++core)
          executes[core].inputs.push_back((*pieces)[core]);
      } else if (sharding.is_tiled()) {
        const std::string split = builder_.Own(Cat(region_.def().args[arg].name, "/split"));
        builder_.Add(
            {.name = split,
             .op = "XlaSplitND",
             .inputs = {input},
             .attrs = {{"num_splits", ListAttr(sharding.grid)}, {"_follows_input", {true}}}});
        for (size_t i = 0; i < sharding.holders.size(); ++i)
          executes[sharding.holders[i]].inputs.push_back(Cat(split, ":", sharding.tiles[i]));
      } else {
        for (const int core : sharding.holders) executes[core].inputs.push_back(input);
      }
    }
  }

  // An execution has a result for each of the region's outputs that its core holds, in order.
  void AddResults(const std::vector<NodeDef>& executes) {
    std::vector<int> results_taken(plan_.cores);
    const auto take_result = [&](int core) {
      const int number = results_taken[core];
      ++results_taken[core];
      return Cat(executes[core].name, ":", number);
    };
    for (int output = 0; output < std::ssize(plan_.outputs); ++output) {
      const CoreSharding& sharding = plan_.outputs[output];
      const auto taker = plan_.partitioned_outputs.find((output * region_.replicas()) + replica_);
      if (taker != plan_.partitioned_outputs.end()) {
        for (int core = 0; core < plan_.cores; ++core)
          expansion_.renamed[{taker->second, core}] = take_result(core);
        continue;
      }
      NodeDef node{.op = sharding.is_tiled() ? "XlaConcatND" : "Identity",
                   .inputs = std::vector<std::string>(Product(sharding.grid)),
                   .device = DeviceOfOutput(output)};
      // Backwards, so that a tile comes from the first core that holds it.
      for (int64_t i = std::ssize(sharding.holders) - 1; i >= 0; --i) {
        const int tile = sharding.is_tiled() ? sharding.tiles[i] : 0;
        node.inputs[tile] = take_result(sharding.holders[i]);
      }
      if (sharding.is_tiled()) node.attrs = {{"num_concats", ListAttr(sharding.grid)}};
      builder_.AddOutput(output, std::move(node));
    }
  }

  const Region& region_;
  const Topology& topology_;
  const CoreAssignment& assignment_;
  const TpuRegionPlan& plan_;
  const int replica_;
  ExpansionBuilder& builder_;
  Expansion& expansion_;
  const std::string compile_;
};

}  // namespace

absl::Status ExpandForTpu(const Region& region, const Topology& topology,
                          const ExpandOptions& options, ExpansionBuilder& builder,
                          Expansion& expansion) {
  const NodeDef own = region.node();
  if (const std::optional<std::string> mistake = NodeAttrs(own.attrs).Text("_mistake"))
    return region.Invalid(*mistake);
  PODSIM_ASSIGN_OR_RETURN(const CoreAssignment assignment,
                          AssignRegionCores(region, topology, options, expansion.warnings));
  PODSIM_ASSIGN_OR_RETURN(const TpuRegionPlan plan,
                          PlanTpuRegion(region, topology, CoresPerReplica(region)));
  PODSIM_CHECK(std::ssize(assignment.devices) == region.replicas());

  DeclareTpuOps(options.form, expansion.graph);
  builder.Add({.name = CompileNodeOf(region),
               .op = "_TPUCompileMlir",
               .inputs = own.inputs,
               .device = topology.full_name(assignment.compilation_device),
               .attrs = {{"_ops", {int64_t{std::ssize(region.body())}}}}});
  for (int replica = 0; replica < region.replicas(); ++replica) {
    builder.BeginReplica(replica, assignment.devices[replica]);
    TpuReplicaWriter writer(region, topology, assignment, plan, replica, builder, expansion);
    if (options.form == ExpandOptions::Form::kToRun) {
      writer.WriteToRun();
    } else {
      writer.WriteToPlace();
    }
  }
  if (region.name() != options.chosen) return absl::OkStatus();

  expansion.chosen.assignment = assignment;
  expansion.chosen.core_args.resize(plan.cores);
  for (size_t arg = 0; arg < plan.args.size(); ++arg) {
    for (const int core : plan.args[arg].holders)
      expansion.chosen.core_args[core].push_back(region.def().args[arg].name);
  }
  return absl::OkStatus();
}

std::optional<RegionSharding> ShardingAttr(const NodeAttrs& attrs) {
  const std::optional<std::string> text =
      attrs.Find("_XlaSharding") != nullptr ? attrs.Text("_XlaSharding") : attrs.Text("sharding");
  if (!text) return std::nullopt;
  return RegionSharding{text->empty() ? "{replicated}" : *text,
                        attrs.Flag("_is_named").value_or(false)};
}

absl::StatusOr<Tiles> TilesOverCores(const RegionSharding& written, const Shape& shape, int cores) {
  PODSIM_ASSIGN_OR_RETURN(Sharding sharding, Sharding::Parse(written.text));
  // A sharding by mesh axes may leave out trailing dimensions, and allows no uneven tiles.
  const bool is_by_mesh_axes = written.is_named && sharding.kind() == Sharding::Kind::kTiled;
  if (is_by_mesh_axes && sharding.grid().size() <= shape.size()) {
    Shape grid = sharding.grid();
    grid.resize(shape.size(), 1);
    for (size_t i = 0; i < grid.size(); ++i) {
      if (shape[i] % grid[i] != 0)
        return Refuse(Reason::kInvalidSharding, "dimension ", i, " has size ", shape[i],
                      ", which does not divide into the ", grid[i], " parts of its mesh axes");
    }
    PODSIM_ASSIGN_OR_RETURN(
        sharding,
        Sharding::Tiled(grid, sharding.devices(), std::ssize(sharding.devices()) / Product(grid)));
  }
  return sharding.TilesOf(shape, cores);
}

}  // namespace podsim
