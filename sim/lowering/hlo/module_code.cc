#include "podsim/sim/lowering/hlo/module_code.h"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/lowering/hlo/donations.h"
#include "podsim/sim/lowering/hlo/footprint.h"
#include "podsim/sim/lowering/hlo/primitives.h"

namespace podsim {
namespace {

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

}  // namespace

absl::StatusOr<ExecutableCode> ExecutableCodeOf(Cluster& cluster,
                                                const std::shared_ptr<ModuleSource>& source) {
  PreparedModule& prepared = source->module;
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
  return code;
}

absl::StatusOr<ExecutableCode::Variant> VariantOf(Cluster& cluster, const Dataflow& flow,
                                                  const EmittedCode& emitted) {
  ExecutableCode::Variant variant{.position_slot = emitted.slots[Dataflow::kPosition]};
  PODSIM_ASSIGN_OR_RETURN(variant.loaded, LoadedCode::Load(cluster, emitted.code));
  for (const int value : flow.parameters) variant.parameter_slots.push_back(emitted.slots[value]);
  for (const int value : flow.main.results) variant.result_slots.push_back(emitted.slots[value]);
  return variant;
}

}  // namespace podsim
