#include "podsim/sim/lowering/run_hlo.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <string_view>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"

#include "podsim/sim/base/internal/arithmetic.h"
#include "podsim/sim/base/internal/check.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/hlo/internal/syntax.h"
#include "podsim/sim/kernels/cost.h"
#include "podsim/sim/lowering/internal/hlo/buffer_assignment.h"
#include "podsim/sim/lowering/internal/hlo/dataflow.h"
#include "podsim/sim/lowering/internal/hlo/emit.h"
#include "podsim/sim/lowering/internal/hlo/findings.h"
#include "podsim/sim/lowering/internal/hlo/footprint.h"
#include "podsim/sim/lowering/internal/hlo/given_costs.h"
#include "podsim/sim/lowering/internal/hlo/link_survey.h"
#include "podsim/sim/lowering/internal/hlo/needed_values.h"
#include "podsim/sim/lowering/internal/hlo/overlap.h"
#include "podsim/sim/lowering/internal/hlo/primitives.h"
#include "podsim/sim/lowering/internal/hlo/widening.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/runtime/device.h"
#include "podsim/sim/runtime/internal/deadlock.h"
#include "podsim/sim/runtime/internal/execution.h"
#include "podsim/sim/runtime/internal/value_store.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

template <typename... Pieces>
absl::Status InvalidRun(const Pieces&... pieces) {
  return Refuse(Reason::kInvalidProgram, pieces...);
}

int OfferedDevices(const Topology& topology, const HloOptions& options) {
  if (!options.device_order.empty()) return static_cast<int>(options.device_order.size());
  return static_cast<int>(options.inputs ? options.inputs->size() : topology.numbered().size());
}

// What a module may use of a device. On a GPU, JAX allocates from a pool and never beyond it.
std::optional<int64_t> CapacityForModule(const Device& device, double memory_fraction) {
  const std::optional<int64_t> capacity = device.memory().capacity;
  if (!capacity || device.spec().name.type != "GPU") return capacity;
  const auto whole = static_cast<double>(device.spec().figures.memory.value_or(*capacity));
  return std::min(*capacity, SaturatingRound(memory_fraction * whole));
}

absl::Status OutOfMemory(const Topology& topology, int id, const HloMemory& memory) {
  if (!memory.fits_on_chip()) {
    return Refusal(
        Reason::kOutOfMemory,
        Cat(topology.ShortName(*topology.IndexOfId(id)),
            " is out of on-chip memory: the program keeps ", FormatBytes(memory.on_chip_bytes),
            " in VMEM, which has ", FormatBytes(*memory.on_chip_capacity),
            "\n  Compile the module for this kind of TPU."),
        {id});
  }

  std::vector<std::string> lines;
  for (const HloBuffer& buffer : memory.largest) {
    lines.push_back(Cat(FormatBytes(buffer.bytes), " in the ", buffer.role, " ", buffer.name, ", ",
                        buffer.type,
                        buffer.bytes == buffer.unpadded_bytes
                            ? ""
                            : Cat(", padded from ", FormatBytes(buffer.unpadded_bytes)),
                        buffer.source.empty() ? "" : ", from ", buffer.source));
  }
  return Refusal(
      Reason::kOutOfMemory,
      Cat(topology.ShortName(*topology.IndexOfId(id)), " is out of memory: the program needs ",
          FormatBytes(memory.peak_bytes), " of ", FormatBytes(*memory.capacity), ", with ",
          FormatBytes(memory.argument_bytes), " of arguments, ",
          FormatBytes(memory.output_bytes - memory.donated_bytes),
          " of outputs that reuse none, and ", FormatBytes(memory.temporary_bytes),
          " of temporaries", SomeLines(lines),
          memory.is_pooled ? "\n  That is JAX's pool. If XLA_PYTHON_CLIENT_MEM_FRACTION sets "
                             "another share of the GPU's memory, give it as \"memory_fraction\"."
                           : ""),
      {id});
}

class HloRun {
 public:
  HloRun(Cluster& cluster, const HloModule& module, const HloOptions& options)
      : cluster_(cluster),
        topology_(cluster.topology()),
        options_(options),
        flow_(Flatten(module.syntax(), OfferedDevices(topology_, options))) {}

  absl::StatusOr<HloResult> Run() && {
    PODSIM_RETURN_IF_ERROR(ChooseDevices());
    PODSIM_RETURN_IF_ERROR(CheckInputs());
    PODSIM_RETURN_IF_ERROR(CheckDictated());
    if (!(options_.memory_fraction > 0 && options_.memory_fraction <= 1))
      return InvalidRun("the memory fraction must be above 0 and at most 1");
    for (const auto& [key, cost] : options_.op_costs) PODSIM_RETURN_IF_ERROR(cost.Validate());
    PODSIM_ASSIGN_OR_RETURN(result_.uncosted_ops, ApplyGivenCosts(options_.op_costs, flow_));
    LinkSurvey survey(topology_, flow_, order());
    Rewrite(survey);
    PODSIM_RETURN_IF_ERROR(PlanAllMemory());

    const std::vector<bool> is_needed = NeededValues(flow_, Needs(), options_);
    EmittedCode emitted = Emit({flow_, topology_, options_, order(), is_needed});
    emitted.code.stretches.resize(topology_.device_count());
    for (const int id : order())
      emitted.code.stretches[*topology_.IndexOfId(id)] = {
          0, static_cast<int>(emitted.code.instructions.size())};
    Execution execution(cluster_, emitted.code);
    PODSIM_RETURN_IF_ERROR(Feed(emitted.slots, execution.values));
    PODSIM_ASSIGN_OR_RETURN(result_.run, Execute(cluster_, emitted.code, execution));
    if (options_.compute_outputs) Fetch(emitted.slots, execution.values);
    AddUsage();
    AddFindings(flow_, emitted.tallied, execution.tallies, survey, options_, result_);
    return std::move(result_);
  }

  ~HloRun() {
    for (const auto& [device, arena] : arenas_) device->Free({arena, {}}).IgnoreError();
  }

 private:
  const std::vector<int>& order() const { return result_.device_order; }
  Device& DeviceAt(size_t position) const {
    return cluster_.device(*topology_.IndexOfId(order()[position]));
  }
  int RankAt(size_t position) const {
    return static_cast<int>(std::lower_bound(ids_.begin(), ids_.end(), order()[position]) -
                            ids_.begin());
  }

  absl::Status ChooseDevices() {
    const int count = flow_.devices.count();
    if (options_.device_order.empty()) {
      if (count > std::ssize(ids_))
        return InvalidRun("the module was compiled for ", Counted(count, "device"),
                          ", and the topology has ", ids_.size());
      result_.device_order.assign(ids_.begin(), ids_.begin() + count);
      if (count < std::ssize(ids_)) {
        result_.warnings.push_back(Cat("the module was compiled for ", Counted(count, "device"),
                                       ", so it runs on the first ", count, " of the topology's ",
                                       ids_.size(), " and the rest stay idle. Compile it for ",
                                       ids_.size(), " to use them all."));
      }
      return absl::OkStatus();
    }
    if (std::ssize(options_.device_order) != count) {
      return InvalidRun("the module was compiled for ", Counted(count, "device"),
                        ", and the device order has ", options_.device_order.size());
    }
    std::set<int> seen;
    for (const int id : options_.device_order) {
      PODSIM_RETURN_IF_ERROR(topology_.Find(id).status());
      if (!seen.insert(id).second) return InvalidRun("the device order has device ", id, " twice");
    }
    result_.device_order = options_.device_order;
    return absl::OkStatus();
  }

  absl::Status CheckInputs() const {
    if (!options_.inputs) return absl::OkStatus();
    if (options_.inputs->size() != order().size()) {
      return InvalidRun("the module was compiled for ", Counted(std::ssize(order()), "device"),
                        ", and there are inputs for ", options_.inputs->size());
    }
    for (size_t position = 0; position < order().size(); ++position) {
      const std::vector<Tensor>& inputs = (*options_.inputs)[position];
      if (inputs.size() != flow_.parameters.size()) {
        return InvalidRun("the module takes ", Counted(std::ssize(flow_.parameters), "array"),
                          ", and inputs[", position, "] has ", inputs.size());
      }
      for (size_t i = 0; i < inputs.size(); ++i) {
        const HloArray& type = flow_.type(flow_.parameters[i]);
        if (inputs[i].shape() == type.dimensions &&
            (inputs[i].dtype() == type.dtype || type.dtype == DType::kUnknown))
          continue;
        return Refuse(Reason::kInvalidTensor, "inputs[", position, "][", i, "] is ",
                      inputs[i].TypeString(), ", and each device's part of that parameter is ",
                      type.ToString());
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckDictated() const {
    for (const bool is_loop : {true, false}) {
      std::map<std::string_view, int64_t> limits;
      ForEachNode(flow_.main, [&](const FlowNode& node) {
        if (node.kind == (is_loop ? FlowNode::Kind::kLoop : FlowNode::Kind::kBranch))
          limits[node.hlo->name] = is_loop ? kSaturated : std::ssize(node.regions);
      });
      std::vector<std::string_view> names;
      for (const auto& [name, limit] : limits) names.push_back(name);
      for (const auto& [name, number] : is_loop ? options_.trip_counts : options_.branches) {
        if (!limits.contains(name))
          return InvalidRun(Unknown(is_loop ? "loop" : "conditional", name, names));
        if (number < 0 || number >= limits[name])
          return InvalidRun(Quoted(name),
                            is_loop ? " cannot have the trip count " : " has no branch ", number);
      }
    }
    return absl::OkStatus();
  }

  void Rewrite(LinkSurvey& survey) {
    // An accelerator's compiler widens only what the user asked for.
    if (flow_.module->compiler == "cpu") UndoWidening(flow_);
    for (FlowValue& value : flow_.values) {
      result_.is_widened |= value.is_narrow;
      value.is_narrow &= options_.undo_widening;
    }
    ForEachNode(flow_.main, [&](const FlowNode& node) {
      result_.has_synchronous_collectives |=
          node.kind == FlowNode::Kind::kCollective && node.handle == 0;
    });
    if (!options_.overlap) return;
    OverlapCollectives(flow_, [&, figures = DeviceAt(0).spec().figures](const FlowNode& node) {
      if (node.kind == FlowNode::Kind::kCollective) return survey.Of(node).value_or(LinkUse()).time;
      const std::optional<KernelCost> cost =
          node.kind <= FlowNode::Kind::kFusion ? CostOf(flow_, node) : std::nullopt;
      return cost ? cost->On(figures) : Duration(0);
    });
  }

  // As XLA does, it takes all of a device's memory before the run.
  absl::Status PlanAllMemory() {
    std::map<std::pair<std::optional<bool>, std::optional<int64_t>>, HloMemory> plans;
    std::optional<std::pair<bool, int64_t>> least_room;
    for (size_t position = 0; position < order().size(); ++position) {
      Device& device = DeviceAt(position);
      const DeviceFigures& figures = device.spec().figures;
      const auto [plan, is_new] = plans.try_emplace({figures.tile_padding, figures.alignment});
      HloMemory& memory = plan->second;
      if (is_new) memory = PlanMemory(flow_, figures);
      memory.capacity = CapacityForModule(device, options_.memory_fraction);
      memory.is_pooled = memory.capacity != device.memory().capacity;
      memory.on_chip_capacity = figures.on_chip_memory;
      // One that does not fit comes before any that does.
      const std::pair room(memory.fits(), memory.capacity.value_or(kSaturated) - memory.peak_bytes);
      if (!least_room || room < *least_room) {
        least_room = room;
        result_.memory = memory;
      }
      peaks_.push_back(memory.peak_bytes);
      if (!options_.check_memory) continue;
      if (!memory.fits()) return OutOfMemory(topology_, order()[position], memory);
      PODSIM_ASSIGN_OR_RETURN(const Buffer all,
                              device.Allocate({.name = std::string(flow_.module->header.name),
                                               .bytes = memory.peak_bytes,
                                               .where = {}}));
      arenas_.emplace_back(&device, all);
    }
    return absl::OkStatus();
  }

  ValueNeeds Needs() const {
    ValueNeeds needs;
    for (size_t i = 0; options_.inputs && i < flow_.parameters.size(); ++i) {
      const auto has_values = [&](const std::vector<Tensor>& inputs) {
        return inputs[i].has_values();
      };
      if (std::any_of(options_.inputs->begin(), options_.inputs->end(), has_values))
        needs.given.push_back(flow_.parameters[i]);
    }
    const bool has_values = options_.inputs && (flow_.parameters.empty() || !needs.given.empty());
    needs.wants_results = has_values && options_.compute_outputs;
    if (!has_values) needs.most_elements = limits::kSteeringElements;
    return needs;
  }

  absl::Status Feed(const std::vector<int>& slots, ValueStore& values) const {
    for (size_t position = 0; position < order().size(); ++position) {
      const Tensor own = *Tensor::Of<int32_t>({}, {static_cast<int32_t>(position)});
      PODSIM_RETURN_IF_ERROR(values.Set(RankAt(position), slots[Dataflow::kPosition], &own));
      for (size_t i = 0; options_.inputs && i < flow_.parameters.size(); ++i) {
        PODSIM_RETURN_IF_ERROR(values.Set(RankAt(position), slots[flow_.parameters[i]],
                                          &(*options_.inputs)[position][i]));
      }
    }
    return absl::OkStatus();
  }

  void Fetch(const std::vector<int>& slots, const ValueStore& values) {
    const std::vector<int>& results = flow_.main.results;
    for (const int result : results) result_.output_dtypes.emplace_back(flow_.type(result).element);
    result_.outputs.assign(order().size(), BlanksOf(flow_, results));
    for (size_t position = 0; position < order().size(); ++position) {
      for (size_t i = 0; i < results.size(); ++i) {
        if (const Tensor* value = values.Find(RankAt(position), slots[results[i]]))
          result_.outputs[position][i] = *value;
      }
    }
  }

  void AddUsage() {
    absl::int128 flops = 0;
    double possible = 0;
    for (size_t position = 0; position < order().size(); ++position) {
      DeviceUsage& usage = result_.run.devices[RankAt(position)];
      usage.peak_memory = peaks_[position];
      flops += usage.flops;
      possible += DeviceAt(position).spec().figures.flops.value_or(0) *
                  std::chrono::duration<double>(result_.run.time).count();
    }
    result_.flops = static_cast<int64_t>(flops / std::ssize(order()));
    result_.utilization = possible > 0 ? static_cast<double>(flops) / possible : 0;
  }

  Cluster& cluster_;
  const Topology& topology_;
  const std::vector<int> ids_ = topology_.ids();
  const HloOptions& options_;
  Dataflow flow_;
  // By position.
  std::vector<int64_t> peaks_;
  std::vector<std::pair<Device*, Buffer>> arenas_;
  HloResult result_;
};

}  // namespace

absl::StatusOr<HloResult> RunHlo(Cluster& cluster, const HloModule& module,
                                 const HloOptions& options) {
  return HloRun(cluster, module, options).Run();
}

}  // namespace podsim
