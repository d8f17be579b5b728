#include "podsim/sim/replication/internal/tpu_region_plan.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/placement/passes/op_traits.h"
#include "podsim/sim/replication/internal/tpu_partitions.h"
#include "podsim/sim/replication/regions/tpu_expansion.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {
namespace {

// The n of a request "<prefix>_n", where the prefix alone stands for 0.
std::optional<int64_t> NumberAfter(std::string_view prefix, const NodeDef& node) {
  constexpr int64_t kMalformed = -1;
  std::string_view request = RequestOf(node);
  if (!Consume(request, prefix)) return std::nullopt;
  if (request.empty()) return 0;
  if (!Consume(request, "_")) return kMalformed;
  return ParseInt(request).value_or(kMalformed);
}

std::optional<int64_t> RequestedHost(const NodeDef& node) {
  if (const std::optional<int64_t> host = NumberAfter("TPU_REPLICATED_HOST", node)) return host;
  const NodeAttrs attrs(node.attrs);
  // The attr is often a name, and only a plain `false` turns it off.
  const bool is_outside = attrs.Find("_xla_outside_compilation") != nullptr &&
                          attrs.Flag("_xla_outside_compilation") != false;
  if (is_outside) return 0;
  return std::nullopt;
}

// Whether a sharding of its result is also one of its first input.
bool PassesShardingOn(const NodeDef& node) {
  return !node.inputs.empty() &&
         (node.op == "Identity" || node.op == "ReadVariableOp" || node.op == "Cast");
}

class TpuRegionPlanner {
 public:
  TpuRegionPlanner(const Region& region, const Topology& topology, int cores)
      : region_(region),
        topology_(topology),
        node_(region.node()),
        attrs_(node_.attrs),
        plan_{.cores = cores} {}

  absl::StatusOr<TpuRegionPlan> Run() && {
    plan_.partitioned_outputs = PartitionedOutputsOf(region_.graph(), region_.name());
    for (const NodeDef& node : region_.body()) {
      PODSIM_ASSIGN_OR_RETURN(const std::optional<int64_t> host, HostOf(node));
      plan_.host_of.push_back(host);
    }
    PODSIM_RETURN_IF_ERROR(ShardArgs());
    PODSIM_RETURN_IF_ERROR(ShardOutputs());
    PODSIM_RETURN_IF_ERROR(CheckPartitioned());
    return std::move(plan_);
  }

 private:
  using SourceKind = Region::Source::Kind;

  absl::StatusOr<std::optional<int64_t>> HostOf(const NodeDef& node) const {
    const std::optional<int64_t> host = RequestedHost(node);
    const int64_t core = RequestedCore(node).value_or(host.value_or(0));
    if (core < 0 || core >= plan_.cores) {
      return region_.Invalid("has ", Counted(plan_.cores, "logical core"), ", and ",
                             Quoted(node.name), " asks for ", Quoted(RequestOf(node)));
    }
    if (host || CompilesForTpu(node)) return host;
    if (attrs_.Flag("allow_soft_placement").value_or(false)) return std::optional<int64_t>(0);
    const absl::Status refusal =
        Refuse(Reason::kNoKernel, Quoted(node.name), " (", node.op, ") is in the TPU region ",
               Quoted(region_.name()),
               ", and XLA does not compile it\n  Give it the attr "
               "\"_xla_outside_compilation\" to run it on the replica's host.");
    return WithNodes(refusal, {node.name});
  }

  bool CompilesForTpu(const NodeDef& node) const {
    const auto serves = [&](const std::string& type) {
      return EqualsIgnoringCase(type, "TPU") || EqualsIgnoringCase(type, core_type_);
    };
    if (node.kernels) return std::ranges::any_of(*node.kernels, serves);
    const std::shared_ptr<const OpDef> op = topology_.spec().ops.Find(node.op);
    // A function hides any built-in op of its name.
    if (op == nullptr || region_.graph().FindFunction(node.op) != nullptr) return true;
    // The MLIR bridge lowers this itself, so it has no registered kernel.
    if (node.op == "_XlaHostComputeMlir") return true;
    // Control flow is turned into XLA's own first.
    if (node.op == "NoOp" || node.op == "LoopCond" || OpTraits::Of(node.op).forwards) return true;
    return std::ranges::any_of(op->kernels, serves, &OpDef::Kernel::device_type);
  }

  // Where a tensor comes from, looking back through the ops that pass a sharding on. The body's
  // only cycles go through a Merge, so this ends.
  Region::Source OriginOf(std::string_view tensor) const {
    Region::Source source = region_.SourceOf(tensor);
    while (source.kind == SourceKind::kBody) {
      const NodeDef& node = region_.body()[source.position];
      if (!PassesShardingOn(node)) break;
      source = region_.SourceOf(node.inputs[0]);
    }
    return source;
  }

  // That of the XlaSharding which the tensor comes from, if it does.
  std::optional<RegionSharding> AnnotationOf(std::string_view tensor) const {
    const Region::Source origin = OriginOf(tensor);
    if (origin.kind != SourceKind::kBody) return std::nullopt;
    const NodeDef& node = region_.body()[origin.position];
    if (node.op != "XlaSharding") return std::nullopt;
    return ShardingAttr(NodeAttrs(node.attrs));
  }

  absl::StatusOr<CoreSharding> OverCores(const std::optional<RegionSharding>& given,
                                         std::string_view what) const {
    // Without SPMD, TensorFlow gives whatever has no sharding to core 0.
    const bool uses_spmd = attrs_.Flag("use_spmd_for_xla_partitioning").value_or(false);
    const RegionSharding by_default{uses_spmd ? "{replicated}" : "{maximal device=0}"};
    CoreSharding result{.sharding = given.value_or(by_default)};
    const auto in_context = [&](const absl::Status& status) {
      return WithContext(
          Cat("the sharding of ", what, " of ", Quoted(region_.name()), ", over its logical cores"),
          status);
    };
    if (!result.sharding.mistake.ok()) return in_context(result.sharding.mistake);
    const absl::StatusOr<Sharding> sharding = Sharding::Parse(result.sharding.text);
    if (!sharding.ok()) return in_context(sharding.status());
    // Sharding the grid itself gives each core a tile of one element, whose offset names it.
    result.grid = sharding->grid();
    const absl::StatusOr<Tiles> tiles = sharding->TilesOf(result.grid, plan_.cores);
    if (!tiles.ok()) return in_context(tiles.status());

    const bool is_tiled = Product(result.grid) > 1;
    const Shape strides = StridesOf(result.grid);
    for (int core = 0; core < plan_.cores; ++core) {
      const auto& tile = (*tiles)[core];
      if (!tile) continue;
      result.holders.push_back(core);
      if (!is_tiled) continue;
      const int64_t number =
          std::inner_product(strides.begin(), strides.end(), tile->offset.begin(), int64_t{0});
      result.tiles.push_back(static_cast<int>(number));
    }
    return result;
  }

  // An arg has the sharding that the region lists for it, or else that of the first XlaSharding
  // that it reaches.
  absl::Status ShardArgs() {
    const ReplicatedRegion& def = region_.def();
    std::vector<std::optional<RegionSharding>> given(def.args.size());
    for (const NodeDef& node : def.body) {
      if (node.op != "XlaSharding" || node.inputs.empty()) continue;
      const Region::Source origin = OriginOf(node.inputs[0]);
      if (origin.kind == SourceKind::kArg && !given[origin.position])
        given[origin.position] = ShardingAttr(NodeAttrs(node.attrs));
    }
    for (const auto& [name, sharding] : def.arg_shardings) {
      const Region::Source source = region_.SourceOf(name);
      if (source.kind != SourceKind::kArg)
        return region_.Invalid("has a sharding for ", Quoted(name), ", which is none of its args");
      given[source.position] = sharding;
    }
    for (size_t arg = 0; arg < given.size(); ++arg) {
      PODSIM_ASSIGN_OR_RETURN(CoreSharding sharding,
                              OverCores(given[arg], Cat("the arg ", Quoted(def.args[arg].name))));
      plan_.args.push_back(std::move(sharding));
    }
    return absl::OkStatus();
  }

  absl::Status ShardOutputs() {
    const ReplicatedRegion& def = region_.def();
    const bool are_listed = !def.output_shardings.empty();
    if (are_listed && def.output_shardings.size() != def.outputs.size()) {
      return region_.Invalid("has ", Counted(std::ssize(def.outputs), "output"), ", and ",
                             Counted(std::ssize(def.output_shardings), "output sharding"));
    }
    for (size_t output = 0; output < def.outputs.size(); ++output) {
      const std::optional<RegionSharding> given =
          are_listed ? def.output_shardings[output] : AnnotationOf(def.outputs[output]);
      PODSIM_ASSIGN_OR_RETURN(CoreSharding sharding, OverCores(given, Cat("output ", output)));
      plan_.outputs.push_back(std::move(sharding));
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
    const auto is_on_all_cores = [&](const CoreSharding& sharding) {
      return std::ssize(sharding.holders) == plan_.cores;
    };
    for (size_t arg = 0; arg < plan_.args.size(); ++arg) {
      for (const std::string& input : region_.def().args[arg].inputs) {
        const auto pieces = PiecesOfPartitionedInput(region_.graph(), input, plan_.cores);
        if (!pieces) continue;
        if (std::ssize(*pieces) == plan_.cores && is_on_all_cores(plan_.args[arg])) continue;
        return region_.Invalid("needs a piece of ", Quoted(input), " for each of its ",
                               Counted(plan_.cores, "core"), ", and a sharding over them all");
      }
    }
    for (const auto& [node_output, taker] : plan_.partitioned_outputs) {
      const int output = node_output / region_.replicas();
      const bool exists = node_output >= 0 && output < std::ssize(plan_.outputs);
      if (exists && is_on_all_cores(plan_.outputs[output])) continue;
      return region_.Invalid("needs an output that is sharded over all its cores for ",
                             Quoted(taker));
    }
    return absl::OkStatus();
  }

  const Region& region_;
  const Topology& topology_;
  const std::string core_type_ = CoreTypeOf(topology_);
  const NodeDef node_;
  const NodeAttrs attrs_;
  TpuRegionPlan plan_;
};

}  // namespace

std::optional<int64_t> RequestedCore(const NodeDef& node) {
  return NumberAfter("TPU_REPLICATED_CORE", node);
}

absl::StatusOr<TpuRegionPlan> PlanTpuRegion(const Region& region, const Topology& topology,
                                            int cores) {
  return TpuRegionPlanner(region, topology, cores).Run();
}

}  // namespace podsim
