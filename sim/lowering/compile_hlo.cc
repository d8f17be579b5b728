#include "podsim/sim/lowering/compile_hlo.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/lowering/hlo/donations.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/prepared_module.h"
#include "podsim/sim/lowering/hlo/primitives.h"
#include "podsim/sim/runtime/executor/executable_code.h"

namespace podsim {
namespace {

// All that an executable's instructions refer to.
struct ModuleSource {
  ModuleSource(Cluster& cluster, const HloModule& text, HloOptions chosen)
      : options(std::move(chosen)), module(cluster, text, options) {}

  HloOptions options;
  PreparedModule module;
};

std::vector<std::optional<int>> DonorsOf(const Dataflow& flow) {
  std::vector<std::optional<int>> donors(flow.main.results.size());
  std::map<int, int> parameter_of_value;
  for (int parameter = 0; parameter < std::ssize(flow.parameters); ++parameter)
    parameter_of_value.emplace(flow.parameters[parameter], parameter);
  for (const auto& [result, value] : ReadDonations(flow))
    donors[result] = parameter_of_value.at(value);
  return donors;
}

// Whatever of the peak is neither an argument nor a new result counts as temporaries.
ExecutableCode::MemoryNeeds NeedsOf(const Dataflow& flow, const HloMemory& plan,
                                    const DeviceFigures& figures,
                                    const std::vector<std::optional<int>>& donors) {
  ExecutableCode::MemoryNeeds needs;
  int64_t in_arguments = 0;
  for (const int value : flow.parameters)
    in_arguments = SaturatingAdd(in_arguments, AllocatedBytes(flow, value, figures));
  int64_t in_new_results = 0;
  for (size_t i = 0; i < donors.size(); ++i) {
    needs.results.push_back(AllocatedBytes(flow, flow.main.results[i], figures));
    if (!donors[i]) in_new_results = SaturatingAdd(in_new_results, needs.results.back());
  }
  needs.temporaries =
      std::max<int64_t>(0, plan.peak_bytes - SaturatingAdd(in_arguments, in_new_results));
  needs.total = SaturatingAdd(needs.temporaries, in_new_results);
  return needs;
}

absl::StatusOr<ExecutableCode::Variant> MakeVariant(Cluster& cluster, const PreparedModule& module,
                                                    const ValueNeeds& needs) {
  const EmittedCode emitted = module.Emit(needs);
  ExecutableCode::Variant variant{.position_slot = emitted.slots[Dataflow::kPosition]};
  PODSIM_ASSIGN_OR_RETURN(variant.loaded, LoadedCode::Load(cluster, emitted.code));
  for (const int value : module.flow().parameters)
    variant.parameter_slots.push_back(emitted.slots[value]);
  for (const int value : module.flow().main.results)
    variant.result_slots.push_back(emitted.slots[value]);
  return variant;
}

}  // namespace

absl::StatusOr<Executable> CompileHlo(Cluster& cluster, const HloModule& module,
                                      const HloOptions& options) {
  if (options.inputs)
    return Refuse(Reason::kMisuse, "CompileHlo takes no inputs; give arrays to each launch");
  if (!options.check_memory)
    return Refuse(Reason::kMisuse,
                  "a launch always takes its memory, so check_memory cannot be off");
  const auto source = std::make_shared<ModuleSource>(cluster, module, options);
  PreparedModule& prepared = source->module;
  HloResult findings;
  PODSIM_RETURN_IF_ERROR(prepared.Prepare(findings));
  // The cluster's clock has no way to say that a time is only a lower bound.
  if (!findings.uncosted_ops.empty())
    return Refuse(Reason::kUnsupported, "podsim does not know the cost of ",
                  ListSome(findings.uncosted_ops), "\n  Give it in HloOptions::op_costs.");

  const Dataflow& flow = prepared.flow();
  ExecutableCode code{.cluster = ClusterRef(cluster),
                      .name = std::string(flow.module->header.name),
                      .devices = prepared.order(),
                      .parameters = BlanksOf(flow, flow.parameters),
                      .results = BlanksOf(flow, flow.main.results),
                      .donors = DonorsOf(flow),
                      .source = source};
  // Devices that pad and align alike have the same needs.
  std::map<std::pair<std::optional<bool>, std::optional<int64_t>>, ExecutableCode::MemoryNeeds>
      needs;
  for (int position = 0; position < std::ssize(code.devices); ++position) {
    const HloMemory plan = prepared.MemoryAt(position);
    if (!plan.fits()) return prepared.OutOfMemory(position, plan);
    const DeviceFigures& figures = prepared.DeviceAt(position).spec().figures;
    const auto [known, is_new] = needs.try_emplace({figures.tile_padding, figures.alignment});
    if (is_new) known->second = NeedsOf(flow, plan, figures, code.donors);
    ExecutableCode::Participant& participant = code.participants[DeviceId{code.devices[position]}];
    participant = {ModulePosition{position}, prepared.IndexAt(position), known->second};
    if (plan.is_pooled) participant.memory.pool = plan.capacity;
  }
  const ValueNeeds steering{.most_elements = limits::kSteeringElements};
  const ValueNeeds all{.given = flow.parameters, .wants_results = options.compute_outputs};
  PODSIM_ASSIGN_OR_RETURN(code.shape_only, MakeVariant(cluster, prepared, steering));
  PODSIM_ASSIGN_OR_RETURN(code.with_values, MakeVariant(cluster, prepared, all));
  return Executable(std::make_shared<const ExecutableCode>(std::move(code)));
}

}  // namespace podsim
