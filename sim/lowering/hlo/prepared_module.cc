#include "podsim/sim/lowering/hlo/prepared_module.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/lowering/hlo/buffer_assignment.h"
#include "podsim/sim/lowering/hlo/given_costs.h"
#include "podsim/sim/lowering/hlo/host_transfers.h"
#include "podsim/sim/lowering/hlo/kernel_costs.h"
#include "podsim/sim/lowering/hlo/overlap.h"
#include "podsim/sim/lowering/hlo/recomputation.h"
#include "podsim/sim/lowering/hlo/retarget.h"
#include "podsim/sim/lowering/hlo/widening.h"
#include "podsim/sim/runtime/simulation/deadlock.h"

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

// Checks the user's trip counts or branches against the module's nodes of that kind.
absl::Status CheckChoices(const Dataflow& flow, FlowNode::Kind kind,
                          const std::map<std::string, int64_t, std::less<>>& choices) {
  const bool is_loop = kind == FlowNode::Kind::kLoop;
  std::map<std::string_view, int64_t> limits;
  ForEachNode(flow.main, [&](const FlowNode& node) {
    if (node.kind == kind) limits[node.hlo->name] = is_loop ? kSaturated : std::ssize(node.regions);
  });
  std::vector<std::string_view> names;
  for (const auto& [name, limit] : limits) names.push_back(name);
  for (const auto& [name, number] : choices) {
    if (!limits.contains(name))
      return InvalidRun(Unknown(is_loop ? "loop" : "conditional", name, names));
    if (number >= 0 && number < limits[name]) continue;
    return InvalidRun(Quoted(name), is_loop ? " cannot have the trip count " : " has no branch ",
                      number);
  }
  return absl::OkStatus();
}

// What a module may use of a device. On a GPU, JAX allocates from a pool and never beyond it.
std::optional<int64_t> CapacityForModule(const Device& device, double memory_fraction) {
  const std::optional<int64_t> capacity = device.memory().capacity;
  if (!capacity || device.spec().name.type != "GPU") return capacity;
  const auto whole = static_cast<double>(device.spec().figures.memory.value_or(*capacity));
  return std::min(*capacity, SaturatingRound(memory_fraction * whole));
}

}  // namespace

std::string DescribeBuffer(const HloBuffer& buffer) {
  std::string line =
      Cat(FormatBytes(buffer.bytes), " in the ", buffer.role, " ", buffer.name, ", ", buffer.type);
  if (buffer.bytes > buffer.unpadded_bytes)
    Append(line, ", padded from ", FormatBytes(buffer.unpadded_bytes));
  if (!buffer.source.empty()) Append(line, ", from ", buffer.source);
  return line;
}

PreparedModule::PreparedModule(Cluster& cluster, HloModule module, const HloOptions& options)
    : cluster_(cluster),
      topology_(cluster.topology()),
      options_(options),
      module_(std::move(module)),
      flow_(Flatten(module_.syntax(), OfferedDevices(topology_, options))) {}

absl::Status PreparedModule::Prepare(HloResult& result) {
  PODSIM_RETURN_IF_ERROR(ChooseDevices(result));
  result.device_order = order_;
  MatchCompilerToDevices(result);
  PODSIM_RETURN_IF_ERROR(CheckInputs());
  PODSIM_RETURN_IF_ERROR(CheckChoices(flow_, FlowNode::Kind::kLoop, options_.trip_counts));
  PODSIM_RETURN_IF_ERROR(CheckChoices(flow_, FlowNode::Kind::kBranch, options_.branches));
  const bool is_share = options_.memory_fraction > 0 && options_.memory_fraction <= 1;
  if (!is_share) return InvalidRun("the memory fraction must be above 0 and at most 1");
  for (const auto& [key, cost] : options_.op_costs) PODSIM_RETURN_IF_ERROR(cost.Validate());
  PODSIM_RETURN_IF_ERROR(ApplyGivenCosts(options_.op_costs, flow_));
  std::vector<int> devices;
  for (size_t position = 0; position < order_.size(); ++position)
    devices.push_back(IndexAt(position));
  RouteHostTransfers(flow_, topology_, devices);
  result.uncosted_ops = UncostedKernels(flow_);
  DiscountRecomputation(flow_);
  Rewrite(result);
  return absl::OkStatus();
}

absl::Status PreparedModule::ChooseDevices(HloResult& result) {
  const std::vector<int> ids = topology_.ids();
  const int count = flow_.devices.count();
  if (options_.device_order.empty()) {
    if (count > std::ssize(ids))
      return InvalidRun("the module was compiled for ", Counted(count, "device"),
                        ", and the topology has ", ids.size());
    order_.assign(ids.begin(), ids.begin() + count);
    if (count < std::ssize(ids)) {
      result.warnings.push_back(Cat("the module was compiled for ", Counted(count, "device"),
                                    ", so it runs on the first ", count, " of the topology's ",
                                    ids.size(), " and the rest stay idle. Compile it for ",
                                    ids.size(), " to use them all."));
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
    if (seen.contains(id)) return InvalidRun("the device order has device ", id, " twice");
    seen.insert(id);
  }
  order_ = options_.device_order;
  return absl::OkStatus();
}

void PreparedModule::MatchCompilerToDevices(HloResult& result) {
  const std::string_view compiler = flow_.module->compiler;
  // Any device may stand in for the CPU, and the answer has a note on that.
  if (compiler == "cpu") return;
  const std::string compiled_for = compiler == "tpu" ? "TPU" : "GPU";
  bool all_have_vmem = true;
  std::optional<size_t> other_kind;
  for (size_t position = 0; position < order_.size(); ++position) {
    const DeviceSpec& device = DeviceAt(position).spec();
    all_have_vmem &= device.type() == "TPU" || device.figures.on_chip_memory.has_value();
    if (!other_kind && !device.type().ends_with(compiled_for)) other_kind = position;
  }
  flow_.uses_on_chip_memory = compiler == "tpu" && all_have_vmem;
  if (!other_kind) return;
  const std::string& type = DeviceAt(*other_kind).spec().type();
  const bool lacks_vmem = compiler == "tpu" && !all_have_vmem;
  result.warnings.push_back(
      Cat("XLA's ", compiled_for, " compiler seems to have made this module, and it runs on a ",
          type, ", which would get other kernels and layouts.",
          lacks_vmem ? " What it keeps in VMEM counts as device memory." : "",
          " Compile it for the ", type, " to get that device's time and memory."));
}

absl::Status PreparedModule::CheckInputs() const {
  if (!options_.inputs) return absl::OkStatus();
  if (options_.inputs->size() != order_.size()) {
    return InvalidRun("the module was compiled for ", Counted(std::ssize(order_), "device"),
                      ", and there are inputs for ", options_.inputs->size());
  }
  for (size_t position = 0; position < order_.size(); ++position) {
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

void PreparedModule::Rewrite(HloResult& result) {
  // An accelerator's compiler widens only what the user asked for.
  const bool is_for_cpu = flow_.module->compiler == "cpu";
  result.is_widened = is_for_cpu && IsWidened(flow_);
  const DeviceSpec& device = DeviceAt(0).spec();
  if (is_for_cpu && IsAccelerator(device.type()) && !options_.as_compiled) {
    result.retargeting = Retarget(flow_, device, options_);
  } else if (result.is_widened && options_.undo_widening.value_or(false)) {
    UndoWidening(flow_);
  }
  ForEachNode(flow_.main, [&](const FlowNode& node) {
    result.has_synchronous_collectives |=
        node.kind == FlowNode::Kind::kCollective && node.handle == 0;
  });
  if (!options_.overlap.value_or(result.retargeting.has_value())) return;
  const CostModel& model = cluster_.cost_model();
  // A TPU's compiler by default runs a reduce-scatter as a kernel, on the core that computes.
  const bool hides_reduce_scatters = options_.overlap.has_value() || device.type() != "TPU";
  OverlapCollectives(flow_, hides_reduce_scatters, [&](const FlowNode& node) {
    if (node.kind == FlowNode::Kind::kCollective) return survey_.Of(node).value_or(LinkUse()).time;
    const std::optional<KernelCost> cost =
        node.is_op_or_fusion() ? CostForModel(flow_, node, model) : std::nullopt;
    return cost ? model.TimeOf(*cost, DeviceAt(0).spec()) : Duration(0);
  });
}

HloMemory PreparedModule::MemoryAt(size_t position) {
  const Device& device = DeviceAt(position);
  const DeviceFigures& figures = device.spec().figures;
  const auto [plan, is_new] = plans_.try_emplace({figures.tile_padding, figures.alignment});
  if (is_new) plan->second = PlanMemory(flow_, figures);
  HloMemory memory = plan->second;
  memory.capacity = CapacityForModule(device, options_.memory_fraction);
  memory.is_pooled = memory.capacity != device.memory().capacity;
  memory.on_chip_capacity = figures.on_chip_memory;
  return memory;
}

absl::Status PreparedModule::OutOfMemory(size_t position, const HloMemory& memory) const {
  const int id = order_[position];
  const std::string device = topology_.ShortName(IndexAt(position));
  if (!memory.fits_on_chip()) {
    return Refusal(
        Reason::kOutOfMemory,
        Cat(device, " is out of on-chip memory: the program keeps ",
            FormatBytes(memory.on_chip_bytes), " in VMEM, which has ",
            FormatBytes(*memory.on_chip_capacity), "\n  Compile the module for this kind of TPU."),
        {id});
  }

  std::vector<std::string> lines;
  for (const HloBuffer& buffer : memory.largest) lines.push_back(DescribeBuffer(buffer));
  return Refusal(
      Reason::kOutOfMemory,
      Cat(device, " is out of memory: the program needs ", FormatBytes(memory.peak_bytes), " of ",
          FormatBytes(*memory.capacity), ", with ", FormatBytes(memory.argument_bytes),
          " of arguments, ", FormatBytes(memory.output_bytes - memory.donated_bytes),
          " of outputs that reuse none, and ", FormatBytes(memory.temporary_bytes),
          " of temporaries", SomeLines(lines),
          memory.is_pooled ? "\n  That is JAX's pool. If XLA_PYTHON_CLIENT_MEM_FRACTION sets "
                             "another share of the GPU's memory, give it as \"memory_fraction\"."
                           : ""),
      {id});
}

EmittedCode PreparedModule::Emit(const ValueNeeds& needs, bool guesses_loops) const {
  const std::vector<bool> is_needed = NeededValues(flow_, needs, options_);
  return podsim::Emit({flow_, cluster_, options_, order_, is_needed, guesses_loops});
}

}  // namespace podsim
