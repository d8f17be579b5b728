#include "podsim/sim/lowering/hlo/timed_module.h"

#include <algorithm>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/kernel_call.h"
#include "podsim/sim/lowering/hlo/findings.h"
#include "podsim/sim/lowering/hlo/given_costs.h"
#include "podsim/sim/lowering/hlo/kernel_costs.h"
#include "podsim/sim/lowering/hlo/module_code.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/runtime/executor/execution.h"

namespace podsim {
namespace {

bool IsListedExchange(const FlowNode& node) {
  return node.kind == FlowNode::Kind::kCollective || node.kind == FlowNode::Kind::kSend;
}

// A script compiles many modules, and one set of options serves them all.
void DropChoicesThatNameNothing(const Dataflow& flow, HloOptions& options) {
  std::set<std::string_view> loops;
  std::set<std::string_view> branches;
  ForEachNode(flow.main, [&](const FlowNode& node) {
    if (node.kind == FlowNode::Kind::kLoop) loops.insert(node.hlo->name);
    if (node.kind == FlowNode::Kind::kBranch) branches.insert(node.hlo->name);
  });
  std::erase_if(options.trip_counts,
                [&](const auto& entry) { return !loops.contains(entry.first); });
  std::erase_if(options.branches,
                [&](const auto& entry) { return !branches.contains(entry.first); });
  options.op_costs = CostsThatApply(options.op_costs, flow);
}

std::shared_ptr<const ExecutableCode> WithMilestoneForResults(ExecutableCode code) {
  code.results = {Tensor()};
  code.donors = {std::nullopt};
  code.shape_only.result_slots = {instr::kNoSlot};
  for (auto& [id, participant] : code.participants) participant.memory = {.results = {0}};
  return std::make_shared<const ExecutableCode>(std::move(code));
}

// Runs the ops of a region whose operands have values and whose results are wanted.
void EvaluateWanted(const FlowRegion& region, const std::vector<bool>& is_wanted, Tensors& values) {
  for (const FlowNode& node : region.nodes) {
    if (node.kind == FlowNode::Kind::kFusion) EvaluateWanted(node.regions[0], is_wanted, values);
    const bool is_needed =
        std::ranges::any_of(node.outputs, [&](int value) { return is_wanted[value]; });
    if (node.kind != FlowNode::Kind::kOp || !node.primitive.apply || !is_needed) continue;
    Tensors operands;
    for (const int value : node.inputs) operands.push_back(values[value]);
    if (!AllHaveValues(operands)) continue;
    const Tensors results =
        CallKernel([&] { return node.primitive.apply(operands); }).value_or(Tensors());
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
}

}  // namespace

absl::StatusOr<TimedModule> TimedModule::Compile(Cluster& cluster, const HloModule& module,
                                                 HloOptions options) {
  const auto source = std::make_shared<ModuleSource>(cluster, module, std::move(options));
  PreparedModule& prepared = source->module;
  const Dataflow& flow = prepared.flow();
  DropChoicesThatNameNothing(flow, source->options);
  HloResult findings;
  PODSIM_RETURN_IF_ERROR(prepared.Prepare(findings));
  PODSIM_ASSIGN_OR_RETURN(ExecutableCode code, ExecutableCodeOf(cluster, source));

  ValueNeeds needs{.most_elements = limits::kSteeringElements};
  for (const int value : flow.parameters) {
    const HloArray& type = flow.type(value);
    if (HasValues(type.dtype) && type.element_count() <= needs.most_elements)
      needs.given.push_back(value);
  }
  EmittedCode emitted = prepared.Emit(needs, /*guesses_loops=*/true);
  PODSIM_ASSIGN_OR_RETURN(code.shape_only, VariantOf(cluster, flow, emitted));

  TimedModule timed(source);
  timed.tallied_ = std::move(emitted.tallied);
  timed.donors_ = code.donors;
  timed.temporary_bytes_ = code.participants.begin()->second.memory.temporaries;
  timed.result_bytes_ = code.participants.begin()->second.memory.results;
  std::vector<int>& slots = code.shape_only.parameter_slots;
  for (int parameter = 0; parameter < std::ssize(slots); ++parameter) {
    if (slots[parameter] != instr::kNoSlot) timed.steering_parameters_.push_back(parameter);
  }
  std::erase(slots, instr::kNoSlot);
  timed.code_ = WithMilestoneForResults(std::move(code));
  *timed.usage_ = {.name = std::string(module.name()),
                   .devices = flow.devices.count(),
                   .memory = prepared.MemoryAt(0),
                   .uncosted_ops = findings.uncosted_ops,
                   .attention = findings.retargeting.value_or(HloRetargeting()).attention};
  for (const FlowNode* node : timed.tallied_) {
    if (IsListedExchange(*node))
      timed.usage_->collectives.push_back(DescribeExchange(flow, *node, {}));
  }
  return timed;
}

std::vector<std::string> TimedModule::DescribeLargestBuffers() const {
  std::vector<std::string> lines;
  for (const HloBuffer& buffer : usage_->memory.largest) {
    if (buffer.role != "argument") lines.push_back(DescribeBuffer(buffer));
  }
  return lines;
}

absl::StatusOr<RunResult> TimedModule::Finish(const TimedLaunch& launch) const {
  absl::StatusOr<RunResult> result = launch.execution->Await();
  if (result.ok()) Count(*result, *launch.execution);
  return result;
}

void TimedModule::Count(const RunResult& result, const Execution& execution) const {
  const Dataflow& flow = source_->module.flow();
  ModuleUsage& usage = *usage_;
  const auto devices = static_cast<double>(result.devices.size());
  Duration longest{0};
  for (const DeviceUsage& device : result.devices) {
    longest = std::max(longest, device.waiting + device.transferring + device.computing);
    usage.flops += static_cast<double>(device.flops) / devices;
  }
  ++usage.launches;
  usage.time += longest;

  const std::vector<Tally>& tallies = execution.tallies();
  auto collective = usage.collectives.begin();
  for (size_t i = 0; i < tallied_.size(); ++i) {
    const FlowNode& node = *tallied_[i];
    if (IsListedExchange(node)) {
      const auto [calls, time] = MeanOfTally(flow, node, tallies[i]);
      collective->calls += calls;
      collective->time += time;
      ++collective;
    } else if (node.is_control_flow() && tallies[i].count > 0) {
      auto& guessed =
          node.kind == FlowNode::Kind::kLoop ? usage.guessed_loops : usage.guessed_branches;
      guessed.insert(PlaceOf(flow, *node.hlo));
    } else {
      usage.model_flops += static_cast<double>(tallies[i].count) * ModelFlopsOf(node) / devices;
    }
  }
}

std::vector<Tensor> TimedModule::EvaluateUniform(const std::vector<Tensor>& arguments,
                                                 int64_t most_elements) const {
  const Dataflow& flow = source_->module.flow();
  ValueNeeds needs{.wants_results = true, .most_elements = most_elements};
  Tensors values(flow.values.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    values[flow.parameters[i]] = arguments[i];
    if (arguments[i].has_values()) needs.given.push_back(flow.parameters[i]);
  }
  EvaluateWanted(flow.main, NeededValues(flow, needs, source_->options), values);
  Tensors results;
  for (const int value : flow.main.results) results.push_back(values[value]);
  return results;
}

bool HasEnded(const TimedLaunch& launch) { return launch.execution->is_over(); }

}  // namespace podsim
