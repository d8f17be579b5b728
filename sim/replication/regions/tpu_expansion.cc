#include "podsim/sim/replication/regions/tpu_expansion.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/placement/passes/op_traits.h"
#include "podsim/sim/replication/internal/tpu_partitions.h"
#include "podsim/sim/replication/replication.h"
#include "podsim/sim/tpu/assign_cores.h"

namespace podsim {
namespace {

using Kind = Region::Source::Kind;

std::vector<int> IntsOf(const NodeAttrs& attrs, std::string_view name) {
  std::vector<int> numbers;
  for (const int64_t number : attrs.Integers(name).value_or(Shape()))
    numbers.push_back(static_cast<int>(std::clamp<int64_t>(number, -1, INT_MAX)));
  return numbers;
}

int IntOf(const NodeAttrs& attrs, std::string_view name) {
  return static_cast<int>(std::clamp<int64_t>(attrs.Integer(name).value_or(0), -1, INT_MAX));
}

Attrs AttrsFor(const RegionSharding& sharding) {
  return {{"sharding", {sharding.text}}, {"_is_named", {sharding.is_named}}};
}

// The number after the prefix in a node's request.
std::optional<int64_t> VirtualNumber(const NodeDef& node, std::string_view prefix) {
  std::string_view request = RequestOf(node);
  if (!Consume(request, prefix)) return std::nullopt;
  return request.empty() ? 0 : (Consume(request, "_") ? ParseInt(request).value_or(-1) : -1);
}

class TpuExpander {
 public:
  TpuExpander(const Region& region, const Topology& topology, const ExpandOptions& options,
              ExpansionBuilder& builder, Expansion& expansion)
      : region_(region),
        topology_(topology),
        options_(options),
        builder_(builder),
        expansion_(expansion),
        own_(region.node()),
        attrs_(own_.attrs) {}

  absl::Status Run() {
    if (const std::optional<std::string> mistake = attrs_.Text("_mistake"))
      return region_.Invalid(*mistake);
    PODSIM_RETURN_IF_ERROR(Assign());
    PODSIM_RETURN_IF_ERROR(FindSides());
    PODSIM_RETURN_IF_ERROR(FindShardings());
    PODSIM_RETURN_IF_ERROR(CheckPartitioned());
    for (const char* op : {"_TPUCompileMlir", "TPUExecute", "XlaSplitND", "XlaConcatND",
                           "_XlaRecvAtHost", "_XlaSendFromHost"}) {
      if (expansion_.graph.FindFunction(op) == nullptr &&
          (options_.form == ExpandOptions::Form::kToPlace ||
           op == std::string_view("_TPUCompileMlir"))) {
        expansion_.graph.AddFunction({.signature = {.name = op}, .is_opaque = true});
      }
    }
    builder_.Add({.name = compile_,
                  .op = "_TPUCompileMlir",
                  .inputs = own_.inputs,
                  .device = topology_.full_name(assignment_.compilation_device),
                  .attrs = {{"_ops", {int64_t{std::ssize(region_.body())}}}}});
    for (int replica = 0; replica < region_.replicas(); ++replica) {
      builder_.BeginReplica(replica_ = replica, assignment_.devices[replica]);
      if (options_.form == ExpandOptions::Form::kToRun) {
        AddBody();
      } else {
        AddExecutes();
      }
    }
    if (region_.name() != options_.chosen) return absl::OkStatus();
    expansion_.chosen.assignment = assignment_;
    expansion_.chosen.core_args.resize(cores_);
    for (size_t arg = 0; arg < args_.size(); ++arg) {
      for (const int core : args_[arg].holders)
        expansion_.chosen.core_args[core].push_back(region_.def().args[arg].name);
    }
    return absl::OkStatus();
  }

 private:
  struct Split {
    RegionSharding sharding;
    std::vector<int> holders;
    // By core: which of the distinct tiles it has. Empty unless it is tiled.
    std::vector<int> tiles;
    Shape grid;
  };

  absl::Status Assign() {
    int declared = 0;
    while (region_.FindVirtual(Cat("TPU_REPLICATED_CORE_", declared)) != nullptr) ++declared;
    cores_ = region_.def().cores_per_replica.value_or(std::max(declared, 1));
    AssignCoresOptions request{region_.replicas(), cores_, IntsOf(attrs_, "device_assignment"),
                               std::nullopt, IntOf(attrs_, "slice")};
    if (attrs_.Find("mesh_shape") != nullptr) {
      request.tpu_topology = {IntsOf(attrs_, "mesh_shape"), IntOf(attrs_, "num_tasks"),
                              IntOf(attrs_, "num_tpu_devices_per_task"),
                              IntsOf(attrs_, "device_coordinates")};
    }
    if (const TpuOptions& given = options_.tpu;
        options_.chosen.empty() || options_.chosen == region_.name()) {
      if (!given.device_assignment.empty()) request.device_assignment = given.device_assignment;
      if (given.tpu_topology) request.tpu_topology = given.tpu_topology;
      request.slice = given.slice.value_or(request.slice);
    }
    if (cores_ < 1) return region_.Invalid("needs a core for each replica, and has ", cores_);
    if (request.device_assignment.empty() && declared >= cores_) return TakeDeclared();
    absl::StatusOr<CoreAssignment> assignment = AssignCores(topology_, request);
    if (!assignment.ok() && request.device_assignment.empty() && !request.tpu_topology &&
        options_.chosen != region_.name() && TakeInOrder(request.slice))
      return absl::OkStatus();
    if (!assignment.ok())
      return WithContext(Cat("the region ", Quoted(region_.name())), assignment.status());
    assignment_ = *std::move(assignment);
    return absl::OkStatus();
  }

  bool AddCore(int replica, int device) {
    const std::optional<int> host = topology_.HostCpuOf(device);
    assignment_.devices.resize(region_.replicas());
    assignment_.hosts.resize(region_.replicas());
    assignment_.devices[replica].push_back(device);
    assignment_.hosts[replica].push_back(host.value_or(0));
    assignment_.compilation_device = assignment_.hosts[0][0];
    return host.has_value();
  }

  absl::Status TakeDeclared() {
    std::set<int> taken;
    for (int replica = 0; replica < region_.replicas(); ++replica) {
      for (int core = 0; core < cores_; ++core) {
        PODSIM_ASSIGN_OR_RETURN(
            const int device,
            topology_.Find((*region_.FindVirtual(Cat("TPU_REPLICATED_CORE_", core)))[replica]));
        if (!taken.insert(device).second)
          return region_.Invalid("gives ", topology_.ShortName(device), " to two logical cores");
        if (!AddCore(replica, device))
          return region_.Invalid("needs a CPU:0 on the host of ", topology_.ShortName(device));
      }
    }
    const absl::StatusOr<CoreAssignment> system =
        AssignCores(topology_, {.slice = topology_.device(assignment_.devices[0][0]).slice});
    if (system.ok()) assignment_.compilation_device = system->compilation_device;
    return absl::OkStatus();
  }

  bool TakeInOrder(int slice) {
    const int64_t wanted = int64_t{region_.replicas()} * cores_;
    int taken = 0;
    for (int device = 0; device < topology_.device_count() && taken < wanted; ++device) {
      if (topology_.device(device).type() == "TPU" && topology_.device(device).slice == slice &&
          !AddCore(taken++ / cores_, device))
        return false;
    }
    expansion_.warnings.push_back(
        Cat("the region ", Quoted(region_.name()),
            " has no device_assignment, which TensorFlow would ask for, and took the first ",
            Counted(wanted, "TPU")));
    return taken == wanted;
  }

  absl::Status FindSides() {
    for (const NodeDef& node : region_.body()) {
      std::optional<int64_t> host = VirtualNumber(node, "TPU_REPLICATED_HOST");
      const std::optional<int64_t> core = VirtualNumber(node, "TPU_REPLICATED_CORE");
      const NodeAttrs attrs(node.attrs);
      if (!host && attrs.Find("_xla_outside_compilation") != nullptr &&
          attrs.Flag("_xla_outside_compilation") != false)
        host = 0;
      if (const int64_t number = core.value_or(host.value_or(0)); number < 0 || number >= cores_) {
        return region_.Invalid("has ", Counted(cores_, "logical core"), ", and ", Quoted(node.name),
                               " asks for ", Quoted(RequestOf(node)));
      }
      if (!host && !CompilesForTpu(node)) {
        if (!attrs_.Flag("allow_soft_placement").value_or(false)) {
          return WithNodes(Refuse(Reason::kNoKernel, Quoted(node.name), " (", node.op,
                                  ") is in the TPU region ", Quoted(region_.name()),
                                  ", and XLA does not compile it\n  Give it the attr "
                                  "\"_xla_outside_compilation\" to run it on the replica's host."),
                           {node.name});
        }
        host = 0;
      }
      hosts_.emplace_back(host);
    }
    return absl::OkStatus();
  }

  bool CompilesForTpu(const NodeDef& node) const {
    if (node.kernels)
      return std::any_of(node.kernels->begin(), node.kernels->end(),
                         [](const std::string& type) { return EqualsIgnoringCase(type, "TPU"); });
    const std::shared_ptr<const OpDef> op = topology_.spec().ops.Find(node.op);
    // A function hides any built-in op of its name.
    if (region_.graph().FindFunction(node.op) != nullptr) return true;
    // The MLIR bridge lowers this itself, so it has no registered kernel.
    if (node.op == "_XlaHostComputeMlir") return true;
    // Control flow is turned into XLA's own first.
    if (op == nullptr || node.op == "NoOp" || node.op == "LoopCond" ||
        OpTraits::Of(node.op).forwards)
      return true;
    return std::any_of(op->kernels.begin(), op->kernels.end(),
                       [](const OpDef::Kernel& kernel) { return kernel.device_type == "TPU"; });
  }

  // That of an XlaSharding which the tensor is, or which an arg reaches, through reads and
  // identities.
  std::optional<RegionSharding> Annotation(std::string tensor, std::optional<int> arg) const {
    for (size_t steps = 0;
         steps <= region_.body().size() && region_.SourceOf(tensor).kind == Kind::kBody; ++steps) {
      const NodeDef& node = region_.body()[region_.SourceOf(tensor).position];
      if (node.op == "XlaSharding" && !arg) return ShardingAttr(NodeAttrs(node.attrs));
      if (node.inputs.empty() ||
          (node.op != "Identity" && node.op != "ReadVariableOp" && node.op != "Cast"))
        return std::nullopt;
      tensor = node.inputs[0];
    }
    const bool reaches = arg && region_.SourceOf(tensor).kind == Kind::kArg &&
                         region_.SourceOf(tensor).position == arg;
    return reaches ? std::optional(RegionSharding()) : std::nullopt;
  }

  absl::StatusOr<Split> SplitOf(const std::optional<RegionSharding>& given,
                                std::string_view what) const {
    // Without SPMD, TensorFlow gives whatever has no sharding to core 0.
    Split split{given.value_or(RegionSharding{
        attrs_.Flag("use_spmd_for_xla_partitioning").value_or(false) ? "{replicated}"
                                                                     : "{maximal device=0}"})};
    const absl::StatusOr<Sharding> sharding =
        split.sharding.mistake.ok() ? Sharding::Parse(split.sharding.text) : split.sharding.mistake;
    const absl::StatusOr<Tiles> tiles =
        sharding.ok() ? sharding->TilesOf(sharding->grid(), cores_) : sharding.status();
    if (!tiles.ok())
      return WithContext(
          Cat("the sharding of ", what, " of ", Quoted(region_.name()), ", over its logical cores"),
          tiles.status());
    split.grid = sharding->grid();
    const Shape strides = StridesOf(split.grid);
    for (int core = 0; core < cores_; ++core) {
      if (!(*tiles)[core]) continue;
      split.holders.push_back(core);
      if (Product(split.grid) > 1)
        split.tiles.push_back(static_cast<int>(std::inner_product(
            strides.begin(), strides.end(), (*tiles)[core]->offset.begin(), int64_t{0})));
    }
    return split;
  }

  absl::Status FindShardings() {
    const ReplicatedRegion& def = region_.def();
    std::vector<std::optional<RegionSharding>> given(def.args.size());
    for (const NodeDef& node : def.body) {
      for (int arg = 0; node.op == "XlaSharding" && !node.inputs.empty() && arg < std::ssize(given);
           ++arg) {
        if (!given[arg] && Annotation(node.inputs[0], arg))
          given[arg] = ShardingAttr(NodeAttrs(node.attrs));
      }
    }
    for (const auto& [name, sharding] : def.arg_shardings) {
      if (region_.SourceOf(name).kind != Kind::kArg)
        return region_.Invalid("has a sharding for ", Quoted(name), ", which is none of its args");
      given[region_.SourceOf(name).position] = sharding;
    }
    for (size_t arg = 0; arg < given.size(); ++arg) {
      PODSIM_ASSIGN_OR_RETURN(args_.emplace_back(),
                              SplitOf(given[arg], Cat("the arg ", Quoted(def.args[arg].name))));
    }
    if (!def.output_shardings.empty() && def.output_shardings.size() != def.outputs.size()) {
      return region_.Invalid("has ", Counted(std::ssize(def.outputs), "output"), ", and ",
                             Counted(std::ssize(def.output_shardings), "output sharding"));
    }
    for (size_t k = 0; k < def.outputs.size(); ++k) {
      PODSIM_ASSIGN_OR_RETURN(
          outputs_.emplace_back(),
          SplitOf(def.output_shardings.empty() ? Annotation(def.outputs[k], std::nullopt)
                                               : def.output_shardings[k],
                  Cat("output ", k)));
    }
    return absl::OkStatus();
  }

  // A tensor that comes or goes in pieces needs one for each logical core.
  absl::Status CheckPartitioned() const {
    for (const NodeDef& node : region_.body()) {
      if (IsTpuPartitionOp(node.op)) {
        return Refuse(Reason::kUnsupported, Quoted(node.name), " is a ", node.op, " inside ",
                      Quoted(region_.name()), ", and podsim takes one only outside a region");
      }
    }
    for (size_t arg = 0; arg < args_.size(); ++arg) {
      for (const std::string& input : region_.def().args[arg].inputs) {
        const auto pieces = PiecesOfPartitionedInput(region_.graph(), input, cores_);
        if (!pieces || (std::ssize(*pieces) == cores_ && std::ssize(args_[arg].holders) == cores_))
          continue;
        return region_.Invalid("needs a piece of ", Quoted(input), " for each of its ",
                               Counted(cores_, "core"), ", and a sharding over them all");
      }
    }
    for (const auto& [output, taker] : partitioned_outputs_) {
      const auto k = static_cast<size_t>(output / region_.replicas());
      if (output >= 0 && k < outputs_.size() && std::ssize(outputs_[k].holders) == cores_) continue;
      return region_.Invalid("needs an output that is sharded over all its cores for ",
                             Quoted(taker));
    }
    return absl::OkStatus();
  }

  const std::string& Core(int core) const {
    return topology_.full_name(assignment_.devices[replica_][core]);
  }
  const std::string& Host(int64_t core) const {
    return topology_.full_name(assignment_.hosts[replica_][core]);
  }
  const std::string& DeviceOfOutput(int k) const {
    return outputs_[k].tiles.empty() ? Core(outputs_[k].holders[0]) : Host(0);
  }
  bool IsOnHost(const std::string& input) const {
    return region_.SourceOf(input).kind == Kind::kBody && hosts_[region_.SourceOf(input).position];
  }
  std::string Rename(const std::string& input) const {
    return region_.SourceOf(input).kind == Kind::kOuter
               ? input
               : Renamed(input, builder_.Own(SplitInput(input).first));
  }

  void AddBody() {
    const std::string after_compile = Cat("^", compile_);
    for (int arg = 0; arg < std::ssize(args_); ++arg) {
      builder_.Add({.name = builder_.Own(region_.def().args[arg].name),
                    .op = "XlaSharding",
                    .inputs = {region_.ArgOf(arg, replica_), after_compile},
                    .attrs = AttrsFor(args_[arg].sharding)},
                   true);
    }
    for (const int position : region_.order()) {
      NodeDef node =
          builder_.Copy(position, [&](const std::string& input) { return Rename(input); });
      const std::optional<int> core = VirtualNumber(node, "TPU_REPLICATED_CORE");
      const std::vector<std::string>& inputs = region_.body()[position].inputs;
      if (std::all_of(inputs.begin(), inputs.end(), [&](const std::string& input) {
            return region_.SourceOf(input).kind == Kind::kOuter;
          }))
        node.inputs.push_back(after_compile);
      node.device = hosts_[position] ? Host(*hosts_[position]) : std::string();
      node.colocate_with.clear();
      if (region_.IsStateful(position)) builder_.KeepInOrder(node);
      builder_.Add(std::move(node), !hosts_[position], core);
    }
    for (int k = 0; k < std::ssize(outputs_); ++k) {
      const std::string result = builder_.Own(Cat("_result_", k));
      builder_.Add({.name = result,
                    .op = "XlaSharding",
                    .inputs = {Rename(region_.def().outputs[k])},
                    .attrs = AttrsFor(outputs_[k].sharding)},
                   true);
      builder_.AddOutput(k, {.op = "Identity", .inputs = {result}, .device = DeviceOfOutput(k)});
    }
  }

  // The host's nodes exchange tensors with the running program, and have no edges to it.
  void AddHostNodes() {
    NodeDef receive{.name = builder_.Own("_recv_at_host"),
                    .op = "_XlaRecvAtHost",
                    .inputs = {compile_},
                    .device = Host(0)};
    NodeDef send{
        .name = builder_.Own("_send_from_host"), .op = "_XlaSendFromHost", .device = Host(0)};
    std::map<std::string, size_t> received;
    const auto note_sent = [&](const std::vector<std::string>& inputs) {
      for (const std::string& input : inputs) {
        if (IsOnHost(input) && !input.starts_with('^')) send.inputs.push_back(Rename(input));
      }
    };
    for (const int position : region_.order()) {
      if (!hosts_[position]) {
        note_sent(region_.body()[position].inputs);
        continue;
      }
      NodeDef node = builder_.Copy(position, [&](const std::string& input) {
        const Region::Source source = region_.SourceOf(input);
        if (source.kind == Kind::kOuter || IsOnHost(input)) return Rename(input);
        if (input.starts_with('^')) return Cat("^", receive.name);
        return source.kind == Kind::kArg
                   ? region_.ArgOf(source.position, replica_)
                   : Cat(receive.name, ":",
                         received.try_emplace(input, received.size()).first->second);
      });
      node.device = Host(*hosts_[position]);
      builder_.Add(std::move(node));
    }
    note_sent(region_.def().outputs);
    if (std::any_of(hosts_.begin(), hosts_.end(),
                    [](const auto& host) { return host.has_value(); }))
      builder_.Add(std::move(receive));
    if (!send.inputs.empty()) builder_.Add(std::move(send));
  }

  void AddArgs(std::vector<NodeDef>& executes) {
    for (int arg = 0; arg < std::ssize(args_); ++arg) {
      const Split& split = args_[arg];
      const std::string& input = region_.ArgOf(arg, replica_);
      if (const auto pieces = PiecesOfPartitionedInput(region_.graph(), input, cores_)) {
        for (int core = 0; core < cores_; ++core) executes[core].inputs.push_back((*pieces)[core]);
        continue;
      }
      const std::string name = builder_.Own(Cat(region_.def().args[arg].name, "/split"));
      if (!split.tiles.empty())
        builder_.Add({.name = name,
                      .op = "XlaSplitND",
                      .inputs = {input},
                      .attrs = {{"num_splits", ListAttr(split.grid)}, {"_follows_input", {true}}}});
      for (size_t i = 0; i < split.holders.size(); ++i)
        executes[split.holders[i]].inputs.push_back(
            split.tiles.empty() ? input : Cat(name, ":", split.tiles[i]));
    }
  }

  void AddResults(const std::vector<NodeDef>& executes) {
    std::vector<int> results(cores_);
    for (int k = 0; k < std::ssize(outputs_); ++k) {
      const Split& split = outputs_[k];
      const auto taker = partitioned_outputs_.find((k * region_.replicas()) + replica_);
      if (taker != partitioned_outputs_.end()) {
        for (int core = 0; core < cores_; ++core)
          expansion_.renamed[{taker->second, core}] =
              Cat(executes[core].name, ":", results[core]++);
        continue;
      }
      NodeDef node{.op = split.tiles.empty() ? "Identity" : "XlaConcatND",
                   .inputs = std::vector<std::string>(Product(split.grid)),
                   .device = DeviceOfOutput(k)};
      for (size_t i = split.holders.size(); i-- > 0;)
        node.inputs[split.tiles.empty() ? 0 : split.tiles[i]] =
            Cat(executes[split.holders[i]].name, ":", results[split.holders[i]]++);
      if (!split.tiles.empty()) node.attrs = {{"num_concats", ListAttr(split.grid)}};
      builder_.AddOutput(k, std::move(node));
    }
  }

  void AddExecutes() {
    std::vector<NodeDef> executes;
    for (int core = 0; core < cores_; ++core)
      executes.push_back(
          {.name = builder_.Own(Cat("execute_", core)), .op = "TPUExecute", .device = Core(core)});
    AddArgs(executes);
    std::set<std::string> captured;
    for (size_t position = 0; position < hosts_.size(); ++position) {
      for (const std::string& input : region_.body()[position].inputs) {
        if (!hosts_[position] && region_.SourceOf(input).kind == Kind::kOuter)
          captured.insert(input);
      }
    }
    for (int core = 0; core < cores_; ++core) {
      std::vector<std::string>& inputs = executes[core].inputs;
      inputs.insert(inputs.end(), captured.begin(), captured.end());
      inputs.push_back(Cat(compile_, ":", core + 1));
      std::stable_partition(inputs.begin(), inputs.end(),
                            [](const std::string& input) { return !input.starts_with('^'); });
      builder_.Add(executes[core]);
    }
    AddHostNodes();
    AddResults(executes);
    for (const NodeDef& execute : executes) builder_.EndWith(execute.name);
  }

  const Region& region_;
  const Topology& topology_;
  const ExpandOptions& options_;
  ExpansionBuilder& builder_;
  Expansion& expansion_;
  const NodeDef own_;
  const NodeAttrs attrs_;
  const std::string compile_ = Cat(region_.name(), "/compile");
  const std::map<int, std::string> partitioned_outputs_ =
      PartitionedOutputsOf(region_.graph(), region_.name());
  int cores_ = 1;
  int replica_ = 0;
  CoreAssignment assignment_;
  // By position in the body: the logical core on whose host it runs, if it does.
  std::vector<std::optional<int64_t>> hosts_;
  std::vector<Split> args_;
  std::vector<Split> outputs_;
};

}  // namespace

absl::Status ExpandForTpu(const Region& region, const Topology& topology,
                          const ExpandOptions& options, ExpansionBuilder& builder,
                          Expansion& expansion) {
  return TpuExpander(region, topology, options, builder, expansion).Run();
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
  if (written.is_named && sharding.kind() == Sharding::Kind::kTiled &&
      sharding.grid().size() <= shape.size()) {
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
