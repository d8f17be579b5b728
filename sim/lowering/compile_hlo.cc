#include "podsim/sim/lowering/compile_hlo.h"

#include <algorithm>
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
  for (const auto& [result, value] : ReadDonations(flow)) {
    const auto parameter = std::ranges::find(flow.parameters, value);
    donors[result] = parameter - flow.parameters.begin();
  }
  return donors;
}

// Whatever of the peak is neither an argument nor a new result counts as temporaries.
ExecutableCode::MemoryNeeds NeedsOf(const Dataflow& flow, const HloMemory& plan,
                                    const DeviceFigures& figures,
                                    const std::vector<std::optional<int>>& donors) {
  const auto bytes_of = [&](int value) {
    if (!IsInDeviceMemory(flow, value)) return int64_t{0};
    const int64_t padded = PaddedBytes(flow.values[value], figures.tile_padding.value_or(false));
    return RoundUp(padded, std::max<int64_t>(1, figures.alignment.value_or(1)));
  };
  ExecutableCode::MemoryNeeds needs;
  int64_t in_arrays = 0;
  for (const int value : flow.parameters) in_arrays = SaturatingAdd(in_arrays, bytes_of(value));
  for (size_t i = 0; i < donors.size(); ++i) {
    needs.results.push_back(bytes_of(flow.main.results[i]));
    if (!donors[i]) in_arrays = SaturatingAdd(in_arrays, needs.results.back());
  }
  needs.temporaries = std::max<int64_t>(0, plan.peak_bytes - in_arrays);
  if (plan.is_pooled) needs.pool = plan.capacity;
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
  for (int position = 0; position < std::ssize(code.devices); ++position) {
    const HloMemory plan = prepared.MemoryAt(position);
    if (!plan.fits()) return prepared.OutOfMemory(position, plan);
    const DeviceFigures& figures = prepared.DeviceAt(position).spec().figures;
    code.participants[code.devices[position]] = {position, prepared.IndexAt(position),
                                                 NeedsOf(flow, plan, figures, code.donors)};
  }
  const ValueNeeds steering{.most_elements = limits::kSteeringElements};
  const ValueNeeds all{.given = flow.parameters, .wants_results = options.compute_outputs};
  PODSIM_ASSIGN_OR_RETURN(code.shape_only, MakeVariant(cluster, prepared, steering));
  PODSIM_ASSIGN_OR_RETURN(code.with_values, MakeVariant(cluster, prepared, all));
  return Executable(std::make_shared<const ExecutableCode>(std::move(code)));
}

}  // namespace podsim
